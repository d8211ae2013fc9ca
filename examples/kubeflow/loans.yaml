# Three subsidiaries in one cluster, retrained from the model in use.
name: loans
label: defaulted
ignore: [customer]
start_from: models:/loans@champion
exchange: s3://fl/exchange
mlflow: {uri: "https://mlflow.example.org", alias: champion}
kubernetes:
  image: registry.example.org/fedloom:1.0
  env:
    EXCHANGE_AWS_ENDPOINT_URL: https://s3.example.org
    DATA_AWS_ENDPOINT_URL: https://s3.example.org
  ca: company-ca
coordinator: {kubernetes: {secret: fedloom-coordinator}}
sites:
  de: {data: s3://de/loans/, kubernetes: {secret: fedloom-de, memory: 8Gi}}
  fr: {data: s3://fr/loans.csv, kubernetes: {secret: fedloom-fr}}
  it: {data: /data/loans.csv, kubernetes: {secret: fedloom-it, pvc: it-data}}
