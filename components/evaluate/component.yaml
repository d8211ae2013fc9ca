# PIPELINE DEFINITION
# Name: evaluate
# Inputs:
#    data: system.Dataset
#    site: str
#    training: system.Artifact
components:
  comp-evaluate:
    executorLabel: exec-evaluate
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
    exec-evaluate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluate(training: Input[Artifact], site: str, data: Input[Dataset]\
          \ = None) -> None:\n    from fedloom.components import pod\n\n    pod.contribute(\"\
          evaluate\", training, site, data=data)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: evaluate
root:
  dag:
    tasks:
      evaluate:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-evaluate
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
          name: evaluate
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
