# PIPELINE DEFINITION
# Name: register
# Inputs:
#    data: system.Dataset
#    site: str
#    training: system.Artifact
components:
  comp-register:
    executorLabel: exec-register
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
        site:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-register:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - register
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef register(training: Input[Artifact], site: str, data: Input[Dataset]\
          \ = None) -> None:\n    from fedloom.components import pod\n\n    pod.contribute(\"\
          register\", training, site, data=data)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: register
root:
  dag:
    tasks:
      register:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-register
        inputs:
          artifacts:
            data:
              componentInputArtifact: data
            training:
              componentInputArtifact: training
          parameters:
            site:
              componentInputParameter: site
        taskInfo:
          name: register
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
      site:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
