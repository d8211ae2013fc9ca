# `fedloom demo` on a cluster with the standalone or the profile overlay. The image holds the data.
name: demo
label: digit
model: linear
test: /opt/fedloom/demo/test.csv
exchange: /exchange
mlflow: {uri: "http://fedloom-mlflow:5000"}
kubernetes: {image: "registry.example.org/fedloom:1.0", exchange_pvc: fedloom-exchange}
sites:
  site-1: /opt/fedloom/demo/site-1.csv
  site-2: /opt/fedloom/demo/site-2.csv
  site-3: /opt/fedloom/demo/site-3.csv
  site-4: /opt/fedloom/demo/site-4.csv
  site-5: /opt/fedloom/demo/site-5.csv
