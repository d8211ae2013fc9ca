# PIPELINE DEFINITION
# Name: index
# Inputs:
#    training: system.Artifact
components:
  comp-index:
    executorLabel: exec-index
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-index:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - index
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef index(training: Input[Artifact]) -> None:\n    from fedloom.components\
          \ import pod\n\n    pod.coordinate(\"index\", training)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: index
root:
  dag:
    tasks:
      index:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-index
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
        taskInfo:
          name: index
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
