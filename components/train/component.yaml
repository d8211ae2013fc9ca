# PIPELINE DEFINITION
# Name: train
# Inputs:
#    data: system.Dataset
#    round: int
#    site: str
#    training: system.Artifact
components:
  comp-train:
    executorLabel: exec-train
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          isOptional: true
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        round:
          parameterType: NUMBER_INTEGER
        site:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-train:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - train
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef train(training: Input[Artifact], site: str, round: int, data:\
          \ Input[Dataset] = None) -> None:\n    from fedloom.components import pod\n\
          \n    pod.contribute(\"train\", training, site, round, data)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: train
root:
  dag:
    tasks:
      train:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-train
        inputs:
          artifacts:
            data:
              componentInputArtifact: data
            training:
              componentInputArtifact: training
          parameters:
            round:
              componentInputParameter: round
            site:
              componentInputParameter: site
        taskInfo:
          name: train
  inputDefinitions:
    artifacts:
      data:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        isOptional: true
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      round:
        parameterType: NUMBER_INTEGER
      site:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
