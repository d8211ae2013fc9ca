# PIPELINE DEFINITION
# Name: register-ids
# Inputs:
#    datasets: system.Dataset
#    id: str [Default: '']
#    label: str [Default: '']
#    mlflow_run: str [Default: '']
#    mlflow_uri: str [Default: '']
#    settings: dict
# Outputs:
#    model: system.Model
#    occurrences: system.Dataset
#    overlap: system.Artifact
#    samples: system.Dataset
components:
  comp-register-ids:
    executorLabel: exec-register-ids
    inputDefinitions:
      artifacts:
        datasets:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          isArtifactList: true
      parameters:
        id:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        label:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        mlflow_run:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        mlflow_uri:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        settings:
          isOptional: true
          parameterType: STRUCT
    outputDefinitions:
      artifacts:
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        occurrences:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        overlap:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        samples:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-register-ids:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - register_ids
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef register_ids(\n    datasets: Input[list[Dataset]],\n    samples:\
          \ Output[Dataset],\n    occurrences: Output[Dataset],\n    overlap: Output[Artifact],\n\
          \    model: Output[Model],\n    id: str = \"\",\n    label: str = \"\",\n\
          \    settings: dict[str, Any] | None = None,\n    mlflow_run: str = \"\"\
          ,\n    mlflow_uri: str = \"\",\n) -> None:\n    from fedloom.kubeflow.tasks\
          \ import keyless\n    from fedloom.plain.model import given_settings\n \
          \   from fedloom.plain.run_log import RunLog\n    from fedloom.plain.samples\
          \ import register\n\n    with keyless():\n        keys, run = given_settings(settings,\
          \ id=id, label=label), RunLog(mlflow_run, mlflow_uri)\n        register(\n\
          \            datasets,\n            keys,\n            samples=samples,\n\
          \            occurrences=occurrences,\n            overlap=overlap,\n  \
          \          model=model,\n            run=run,\n        )\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: register-ids
root:
  dag:
    outputs:
      artifacts:
        model:
          artifactSelectors:
          - outputArtifactKey: model
            producerSubtask: register-ids
        occurrences:
          artifactSelectors:
          - outputArtifactKey: occurrences
            producerSubtask: register-ids
        overlap:
          artifactSelectors:
          - outputArtifactKey: overlap
            producerSubtask: register-ids
        samples:
          artifactSelectors:
          - outputArtifactKey: samples
            producerSubtask: register-ids
    tasks:
      register-ids:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-register-ids
        inputs:
          artifacts:
            datasets:
              componentInputArtifact: datasets
          parameters:
            id:
              componentInputParameter: id
            label:
              componentInputParameter: label
            mlflow_run:
              componentInputParameter: mlflow_run
            mlflow_uri:
              componentInputParameter: mlflow_uri
            settings:
              componentInputParameter: settings
        taskInfo:
          name: register-ids
  inputDefinitions:
    artifacts:
      datasets:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        isArtifactList: true
    parameters:
      id:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      label:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      mlflow_run:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      mlflow_uri:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      settings:
        isOptional: true
        parameterType: STRUCT
  outputDefinitions:
    artifacts:
      model:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
      occurrences:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
      overlap:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      samples:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
