# PIPELINE DEFINITION
# Name: open
# Inputs:
#    training: system.Artifact
components:
  comp-open:
    executorLabel: exec-open
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-open:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - open
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef open(training: Input[Artifact]) -> None:\n    from fedloom.components\
          \ import pod\n\n    pod.coordinate(\"open\", training)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: open
root:
  dag:
    tasks:
      open:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-open
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
        taskInfo:
          name: open
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
