# PIPELINE DEFINITION
# Name: plan
# Inputs:
#    federation: str
#    key_folder: str [Default: '']
#    run_id: str [Default: '']
#    training_id: str [Default: '']
# Outputs:
#    training: system.Artifact
components:
  comp-plan:
    executorLabel: exec-plan
    inputDefinitions:
      parameters:
        federation:
          parameterType: STRING
        key_folder:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        run_id:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        training_id:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        training:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-plan:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef plan(\n    federation: str,\n    training: Output[Artifact],\n\
          \    training_id: str = \"\",\n    run_id: str = \"\",\n    key_folder:\
          \ str = \"\",\n) -> None:\n    from fedloom.components import pod\n\n  \
          \  pod.plan(federation, training_id, run_id, training, key_folder)\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: plan
root:
  dag:
    outputs:
      artifacts:
        training:
          artifactSelectors:
          - outputArtifactKey: training
            producerSubtask: plan
    tasks:
      plan:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-plan
        inputs:
          parameters:
            federation:
              componentInputParameter: federation
            key_folder:
              componentInputParameter: key_folder
            run_id:
              componentInputParameter: run_id
            training_id:
              componentInputParameter: training_id
        taskInfo:
          name: plan
  inputDefinitions:
    parameters:
      federation:
        parameterType: STRING
      key_folder:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      run_id:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      training_id:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      training:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
