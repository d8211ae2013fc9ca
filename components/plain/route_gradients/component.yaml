# PIPELINE DEFINITION
# Name: route-gradients
# Inputs:
#    gradients: system.Dataset
#    mlflow_run: str [Default: '']
#    mlflow_uri: str [Default: '']
#    samples: system.Dataset
#    shares: dict
#    weights: system.Artifact
# Outputs:
#    routed: system.Dataset
components:
  comp-route-gradients:
    executorLabel: exec-route-gradients
    inputDefinitions:
      artifacts:
        gradients:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          isArtifactList: true
        samples:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        weights:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isOptional: true
      parameters:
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
        routed:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-route-gradients:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - route_gradients
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef route_gradients(\n    gradients: Input[list[Dataset]],\n    samples:\
          \ Input[Dataset],\n    routed: Output[Dataset],\n    weights: Input[Artifact]\
          \ = None,\n    shares: dict[str, float] | None = None,\n    mlflow_run:\
          \ str = \"\",\n    mlflow_uri: str = \"\",\n) -> None:\n    from fedloom.kubeflow.tasks\
          \ import keyless\n    from fedloom.plain.run_log import RunLog\n    from\
          \ fedloom.plain.samples import route\n\n    with keyless():\n        run\
          \ = RunLog(mlflow_run, mlflow_uri)\n        route(gradients, samples, weights,\
          \ shares, routed=routed, run=run)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: route-gradients
root:
  dag:
    outputs:
      artifacts:
        routed:
          artifactSelectors:
          - outputArtifactKey: routed
            producerSubtask: route-gradients
    tasks:
      route-gradients:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-route-gradients
        inputs:
          artifacts:
            gradients:
              componentInputArtifact: gradients
            samples:
              componentInputArtifact: samples
            weights:
              componentInputArtifact: weights
          parameters:
            mlflow_run:
              componentInputParameter: mlflow_run
            mlflow_uri:
              componentInputParameter: mlflow_uri
            shares:
              componentInputParameter: shares
        taskInfo:
          name: route-gradients
  inputDefinitions:
    artifacts:
      gradients:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        isArtifactList: true
      samples:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
      weights:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
        isOptional: true
    parameters:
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
      routed:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
