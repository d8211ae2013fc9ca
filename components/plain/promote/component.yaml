# PIPELINE DEFINITION
# Name: promote
# Inputs:
#    alias: str [Default: '']
#    force: bool [Default: False]
#    mlflow_uri: str [Default: '']
#    summary: system.Artifact
# Outputs:
#    Output: bool
#    model_uri: str
components:
  comp-promote:
    executorLabel: exec-promote
    inputDefinitions:
      artifacts:
        summary:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        alias:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        force:
          defaultValue: false
          isOptional: true
          parameterType: BOOLEAN
        mlflow_uri:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: BOOLEAN
        model_uri:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-promote:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - promote
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef promote(\n    summary: Input[Artifact],\n    model_uri: OutputPath(str),\
          \  # type: ignore[valid-type]\n    alias: str = \"\",\n    force: bool =\
          \ False,\n    mlflow_uri: str = \"\",\n) -> bool:\n    from pathlib import\
          \ Path\n\n    from fedloom.kubeflow.tasks import keyless\n    from fedloom.plain\
          \ import serving\n\n    with keyless():\n        promoted, holder = serving.promote(summary,\
          \ alias, force, mlflow_uri)\n        Path(model_uri).write_text(holder,\
          \ encoding=\"utf-8\")\n        return promoted\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: promote
root:
  dag:
    outputs:
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: promote
        model_uri:
          valueFromParameter:
            outputParameterKey: model_uri
            producerSubtask: promote
    tasks:
      promote:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-promote
        inputs:
          artifacts:
            summary:
              componentInputArtifact: summary
          parameters:
            alias:
              componentInputParameter: alias
            force:
              componentInputParameter: force
            mlflow_uri:
              componentInputParameter: mlflow_uri
        taskInfo:
          name: promote
  inputDefinitions:
    artifacts:
      summary:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      alias:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      force:
        defaultValue: false
        isOptional: true
        parameterType: BOOLEAN
      mlflow_uri:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    parameters:
      Output:
        parameterType: BOOLEAN
      model_uri:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
