# PIPELINE DEFINITION
# Name: match
# Inputs:
#    site: str
#    training: system.Artifact
components:
  comp-match:
    executorLabel: exec-match
    inputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        site:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-match:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - match
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef match(training: Input[Artifact], site: str) -> None:\n    from\
          \ fedloom.components import pod\n\n    pod.contribute(\"match\", training,\
          \ site)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: match
root:
  dag:
    tasks:
      match:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-match
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
          parameters:
            site:
              componentInputParameter: site
        taskInfo:
          name: match
  inputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      site:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
