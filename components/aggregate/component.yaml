# PIPELINE DEFINITION
# Name: aggregate
# Inputs:
#    round: int
#    training: system.Artifact
components:
  comp-aggregate:
    executorLabel: exec-aggregate
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        round:
          parameterType: NUMBER_INTEGER
deploymentSpec:
  executors:
    exec-aggregate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - aggregate
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef aggregate(training: Input[Artifact], round: int) -> None:\n \
          \   from fedloom.components import pod\n\n    pod.coordinate(\"aggregate\"\
          , training, round)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: aggregate
root:
  dag:
    tasks:
      aggregate:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-aggregate
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
          parameters:
            round:
              componentInputParameter: round
        taskInfo:
          name: aggregate
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      round:
        parameterType: NUMBER_INTEGER
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
