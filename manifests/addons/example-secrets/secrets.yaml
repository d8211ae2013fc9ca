apiVersion: v1
kind: Secret
metadata:
  name: example-coordinator
stringData:
  FEDLOOM_KEY: the content of coordinator.key
  EXCHANGE_AWS_ACCESS_KEY_ID: for the exchange
  EXCHANGE_AWS_SECRET_ACCESS_KEY: for the exchange
  MLFLOW_TRACKING_TOKEN: or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD
---
apiVersion: v1
kind: Secret
metadata:
  name: example-site
stringData:
  FEDLOOM_KEY: the content of the site's key file
  EXCHANGE_AWS_ACCESS_KEY_ID: for the exchange
  EXCHANGE_AWS_SECRET_ACCESS_KEY: for the exchange
  DATA_AWS_ACCESS_KEY_ID: for the site's own bucket
  DATA_AWS_SECRET_ACCESS_KEY: for the site's own bucket
