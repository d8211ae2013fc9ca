# PIPELINE DEFINITION
# Name: weigh
# Inputs:
#    round: int
#    training: system.Artifact
# Outputs:
#    Output: float
#    metrics: system.Metrics
#    trust: dict
#    weights: dict
components:
  comp-weigh:
    executorLabel: exec-weigh
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        round:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: NUMBER_DOUBLE
        trust:
          parameterType: STRUCT
        weights:
          parameterType: STRUCT
deploymentSpec:
  executors:
    exec-weigh:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - weigh
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef weigh(\n    training: Input[Artifact],\n    round: int,\n   \
          \ weights: OutputPath(dict),  # type: ignore[valid-type]\n    trust: OutputPath(dict),\
          \  # type: ignore[valid-type]\n    metrics: Output[Metrics],\n) -> float:\n\
          \    from fedloom.components import pod\n    from fedloom.components.outputs\
          \ import RoundOutputs\n\n    return pod.weigh(training, round, RoundOutputs(weights,\
          \ trust, metrics))\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: weigh
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: weigh
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: weigh
        trust:
          valueFromParameter:
            outputParameterKey: trust
            producerSubtask: weigh
        weights:
          valueFromParameter:
            outputParameterKey: weights
            producerSubtask: weigh
    tasks:
      weigh:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-weigh
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
          parameters:
            round:
              componentInputParameter: round
        taskInfo:
          name: weigh
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      round:
        parameterType: NUMBER_INTEGER
  outputDefinitions:
    artifacts:
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
    parameters:
      Output:
        parameterType: NUMBER_DOUBLE
      trust:
        parameterType: STRUCT
      weights:
        parameterType: STRUCT
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
