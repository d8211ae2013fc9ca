# PIPELINE DEFINITION
# Name: publish
# Inputs:
#    training: system.Artifact
# Outputs:
#    metrics: system.Metrics
#    model: system.Model
#    model_uri: str
#    report: system.HTML
#    summary: system.Artifact
#    trust: dict
#    weights: dict
components:
  comp-publish:
    executorLabel: exec-publish
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
        summary:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        model_uri:
          parameterType: STRING
        trust:
          parameterType: STRUCT
        weights:
          parameterType: STRUCT
deploymentSpec:
  executors:
    exec-publish:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - publish
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef publish(\n    training: Input[Artifact],\n    model: Output[Model],\n\
          \    model_uri: OutputPath(str),  # type: ignore[valid-type]\n    summary:\
          \ Output[Artifact],\n    metrics: Output[Metrics],\n    report: Output[HTML],\n\
          \    weights: OutputPath(dict),  # type: ignore[valid-type]\n    trust:\
          \ OutputPath(dict),  # type: ignore[valid-type]\n) -> None:\n    from fedloom.components\
          \ import pod\n    from fedloom.components.outputs import Outputs\n\n   \
          \ pod.publish(training, Outputs(model, model_uri, summary, metrics, report,\
          \ weights, trust))\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: publish
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: publish
        model:
          artifactSelectors:
          - outputArtifactKey: model
            producerSubtask: publish
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: publish
        summary:
          artifactSelectors:
          - outputArtifactKey: summary
            producerSubtask: publish
      parameters:
        model_uri:
          valueFromParameter:
            outputParameterKey: model_uri
            producerSubtask: publish
        trust:
          valueFromParameter:
            outputParameterKey: trust
            producerSubtask: publish
        weights:
          valueFromParameter:
            outputParameterKey: weights
            producerSubtask: publish
    tasks:
      publish:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-publish
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
        taskInfo:
          name: publish
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
  outputDefinitions:
    artifacts:
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      model:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
      report:
        artifactType:
          schemaTitle: system.HTML
          schemaVersion: 0.0.1
      summary:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      model_uri:
        parameterType: STRING
      trust:
        parameterType: STRUCT
      weights:
        parameterType: STRUCT
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
