# PIPELINE DEFINITION
# Name: align
# Inputs:
#    training: system.Artifact
components:
  comp-align:
    executorLabel: exec-align
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-align:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - align
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef align(training: Input[Artifact]) -> None:\n    from fedloom.components\
          \ import pod\n\n    pod.coordinate(\"align\", training)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: align
root:
  dag:
    tasks:
      align:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-align
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
        taskInfo:
          name: align
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
