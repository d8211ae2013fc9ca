# PIPELINE DEFINITION
# Name: train-locally
# Inputs:
#    data: system.Dataset
#    label: str [Default: '']
#    mlflow_run: str [Default: '']
#    mlflow_uri: str [Default: '']
#    model: system.Model
#    routed: system.Dataset
#    samples: system.Dataset
#    settings: dict
#    site: str [Default: '']
# Outputs:
#    evidence: system.Artifact
#    gradients: system.Dataset
#    metrics: system.Metrics
#    update: system.Model
components:
  comp-train-locally:
    executorLabel: exec-train-locally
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
        routed:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          isOptional: true
        samples:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          isOptional: true
      parameters:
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
        site:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        evidence:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        gradients:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        update:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-train-locally:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train_locally
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train_locally(\n    data: Input[Dataset],\n    update: Output[Model],\n\
          \    evidence: Output[Artifact],\n    gradients: Output[Dataset],\n    metrics:\
          \ Output[Metrics],\n    model: Input[Model] = None,\n    samples: Input[Dataset]\
          \ = None,\n    routed: Input[Dataset] = None,\n    site: str = \"\",\n \
          \   label: str = \"\",\n    settings: dict[str, Any] | None = None,\n  \
          \  mlflow_run: str = \"\",\n    mlflow_uri: str = \"\",\n) -> None:\n  \
          \  from fedloom.kubeflow.tasks import keyless\n    from fedloom.plain.model\
          \ import given_settings\n    from fedloom.plain.run_log import RunLog\n\
          \    from fedloom.plain.training import train\n\n    with keyless():\n \
          \       keys, run = given_settings(settings, label=label), RunLog(mlflow_run,\
          \ mlflow_uri)\n        made = {\"update\": update, \"evidence\": evidence,\
          \ \"gradients\": gradients, \"metrics\": metrics}\n        train(data, model,\
          \ site, keys, samples=samples, routed=routed, run=run, **made)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: train-locally
root:
  dag:
    outputs:
      artifacts:
        evidence:
          artifactSelectors:
          - outputArtifactKey: evidence
            producerSubtask: train-locally
        gradients:
          artifactSelectors:
          - outputArtifactKey: gradients
            producerSubtask: train-locally
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: train-locally
        update:
          artifactSelectors:
          - outputArtifactKey: update
            producerSubtask: train-locally
    tasks:
      train-locally:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-train-locally
        inputs:
          artifacts:
            data:
              componentInputArtifact: data
            model:
              componentInputArtifact: model
            routed:
              componentInputArtifact: routed
            samples:
              componentInputArtifact: samples
          parameters:
            label:
              componentInputParameter: label
            mlflow_run:
              componentInputParameter: mlflow_run
            mlflow_uri:
              componentInputParameter: mlflow_uri
            settings:
              componentInputParameter: settings
            site:
              componentInputParameter: site
        taskInfo:
          name: train-locally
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
      routed:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        isOptional: true
      samples:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        isOptional: true
    parameters:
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
      site:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      evidence:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      gradients:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      update:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
