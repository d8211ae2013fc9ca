# PIPELINE DEFINITION
# Name: aggregate-updates
# Inputs:
#    aggregation: str [Default: 'mean']
#    mlflow_run: str [Default: '']
#    mlflow_uri: str [Default: '']
#    model: system.Model
#    shares: dict
#    updates: system.Model
#    weights: system.Artifact
# Outputs:
#    new_model: system.Model
components:
  comp-aggregate-updates:
    executorLabel: exec-aggregate-updates
    inputDefinitions:
      artifacts:
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          isOptional: true
        updates:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          isArtifactList: true
        weights:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isOptional: true
      parameters:
        aggregation:
          defaultValue: mean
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
        shares:
          isOptional: true
          parameterType: STRUCT
    outputDefinitions:
      artifacts:
        new_model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-aggregate-updates:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - aggregate_updates
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef aggregate_updates(\n    updates: Input[list[Model]],\n    new_model:\
          \ Output[Model],\n    model: Input[Model] = None,\n    weights: Input[Artifact]\
          \ = None,\n    shares: dict[str, float] | None = None,\n    aggregation:\
          \ str = \"mean\",\n    mlflow_run: str = \"\",\n    mlflow_uri: str = \"\
          \",\n) -> None:\n    from fedloom.kubeflow.tasks import keyless\n    from\
          \ fedloom.plain.aggregating import aggregate\n    from fedloom.plain.run_log\
          \ import RunLog\n\n    with keyless():\n        run = RunLog(mlflow_run,\
          \ mlflow_uri)\n        aggregate(updates, model, weights, shares, aggregation,\
          \ new_model=new_model, run=run)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: aggregate-updates
root:
  dag:
    outputs:
      artifacts:
        new_model:
          artifactSelectors:
          - outputArtifactKey: new_model
            producerSubtask: aggregate-updates
    tasks:
      aggregate-updates:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-aggregate-updates
        inputs:
          artifacts:
            model:
              componentInputArtifact: model
            updates:
              componentInputArtifact: updates
            weights:
              componentInputArtifact: weights
          parameters:
            aggregation:
              componentInputParameter: aggregation
            mlflow_run:
              componentInputParameter: mlflow_run
            mlflow_uri:
              componentInputParameter: mlflow_uri
            shares:
              componentInputParameter: shares
        taskInfo:
          name: aggregate-updates
  inputDefinitions:
    artifacts:
      model:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        isOptional: true
      updates:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        isArtifactList: true
      weights:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
        isOptional: true
    parameters:
      aggregation:
        defaultValue: mean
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
      shares:
        isOptional: true
        parameterType: STRUCT
  outputDefinitions:
    artifacts:
      new_model:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
