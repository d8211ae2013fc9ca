# PIPELINE DEFINITION
# Name: next-round
# Inputs:
#    training: system.Artifact
# Outputs:
#    Output: int
components:
  comp-next-round:
    executorLabel: exec-next-round
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      parameters:
        Output:
          parameterType: NUMBER_INTEGER
deploymentSpec:
  executors:
    exec-next-round:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - next_round
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef next_round(training: Input[Artifact]) -> int:\n    from fedloom.components\
          \ import pod\n\n    return pod.next_round(training)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: next-round
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: next-round
    tasks:
      next-round:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-next-round
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
        taskInfo:
          name: next-round
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
  outputDefinitions:
    parameters:
      Output:
        parameterType: NUMBER_INTEGER
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
