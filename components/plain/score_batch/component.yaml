# PIPELINE DEFINITION
# Name: score-batch
# Inputs:
#    data: system.Dataset
#    format: dict
#    mlflow_uri: str [Default: '']
#    model: system.Model
#    model_uri: str [Default: '']
# Outputs:
#    predictions: system.Dataset
components:
  comp-score-batch:
    executorLabel: exec-score-batch
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          isOptional: true
      parameters:
        format:
          isOptional: true
          parameterType: STRUCT
        mlflow_uri:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        model_uri:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        predictions:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-score-batch:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - score_batch
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef score_batch(\n    data: Input[Dataset],\n    predictions: Output[Dataset],\n\
          \    model: Input[Model] = None,\n    model_uri: str = \"\",\n    format:\
          \ dict[str, Any] | None = None,\n    mlflow_uri: str = \"\",\n) -> None:\n\
          \    from fedloom.kubeflow.tasks import keyless\n    from fedloom.plain\
          \ import serving\n\n    with keyless():\n        serving.score(data, model,\
          \ model_uri, format or {}, mlflow_uri, predictions=predictions)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: score-batch
root:
  dag:
    outputs:
      artifacts:
        predictions:
          artifactSelectors:
          - outputArtifactKey: predictions
            producerSubtask: score-batch
    tasks:
      score-batch:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-score-batch
        inputs:
          artifacts:
            data:
              componentInputArtifact: data
            model:
              componentInputArtifact: model
          parameters:
            format:
              componentInputParameter: format
            mlflow_uri:
              componentInputParameter: mlflow_uri
            model_uri:
              componentInputParameter: model_uri
        taskInfo:
          name: score-batch
  inputDefinitions:
    artifacts:
      data:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
      model:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        isOptional: true
    parameters:
      format:
        isOptional: true
        parameterType: STRUCT
      mlflow_uri:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      model_uri:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      predictions:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
