ARG FEDLOOM_IMAGE=registry.example.org/fedloom:1.0
FROM ${FEDLOOM_IMAGE}
COPY loans_model.py /code/
ENV PYTHONPATH=/code
