# PIPELINE DEFINITION
# Name: share-key
# Inputs:
#    site: str
#    training: system.Artifact
components:
  comp-share-key:
    executorLabel: exec-share-key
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
    exec-share-key:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - share_key
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef share_key(training: Input[Artifact], site: str) -> None:\n  \
          \  from fedloom.components import pod\n\n    pod.contribute(\"share_key\"\
          , training, site)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: share-key
root:
  dag:
    tasks:
      share-key:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-share-key
        inputs:
          artifacts:
            training:
              componentInputArtifact: training
          parameters:
            site:
              componentInputParameter: site
        taskInfo:
          name: share-key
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
