# PIPELINE DEFINITION
# Name: weigh-updates
# Inputs:
#    evidence: system.Artifact
#    mlflow_run: str [Default: '']
#    mlflow_uri: str [Default: '']
#    model: system.Model
#    previous: system.Artifact
#    updates: system.Model
#    weighting: str [Default: 'contribution']
# Outputs:
#    Output: float
#    influence: system.Artifact
#    memory: system.Artifact
#    metrics: system.Metrics
#    shares: dict
#    trust: dict
#    weights: system.Artifact
components:
  comp-weigh-updates:
    executorLabel: exec-weigh-updates
    inputDefinitions:
      artifacts:
        evidence:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isArtifactList: true
          isOptional: true
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          isOptional: true
        previous:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
          isOptional: true
        updates:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          isArtifactList: true
      parameters:
        mlflow_run:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        mlflow_uri:
          defaultValue: ''
          isOptional: true
          parameterType: STRING
        weighting:
          defaultValue: contribution
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        influence:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        memory:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        weights:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: NUMBER_DOUBLE
        shares:
          parameterType: STRUCT
        trust:
          parameterType: STRUCT
deploymentSpec:
  executors:
    exec-weigh-updates:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - weigh_updates
        - --disable_artifact_previews
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef weigh_updates(\n    updates: Input[list[Model]],\n    weights:\
          \ Output[Artifact],\n    shares: OutputPath(dict),  # type: ignore[valid-type]\n\
          \    trust: OutputPath(dict),  # type: ignore[valid-type]\n    influence:\
          \ Output[Artifact],\n    memory: Output[Artifact],\n    metrics: Output[Metrics],\n\
          \    evidence: Input[list[Artifact]] = None,\n    model: Input[Model] =\
          \ None,\n    previous: Input[Artifact] = None,\n    weighting: str = \"\
          contribution\",\n    mlflow_run: str = \"\",\n    mlflow_uri: str = \"\"\
          ,\n) -> float:\n    from fedloom.components.outputs import RoundOutputs\n\
          \    from fedloom.kubeflow.tasks import keyless\n    from fedloom.plain.run_log\
          \ import RunLog\n    from fedloom.plain.weighing import weigh\n\n    with\
          \ keyless():\n        run = RunLog(mlflow_run, mlflow_uri)\n        made\
          \ = {\"weights\": weights, \"influence\": influence, \"memory\": memory}\n\
          \        rated = weigh(updates, evidence, model, previous, weighting, run=run,\
          \ **made)\n        return RoundOutputs(shares, trust, metrics).fill(rated.shares,\
          \ {\"round\": rated.round})\n\n"
        image: localhost/fedloom:0.2.0
pipelineInfo:
  name: weigh-updates
root:
  dag:
    outputs:
      artifacts:
        influence:
          artifactSelectors:
          - outputArtifactKey: influence
            producerSubtask: weigh-updates
        memory:
          artifactSelectors:
          - outputArtifactKey: memory
            producerSubtask: weigh-updates
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: weigh-updates
        weights:
          artifactSelectors:
          - outputArtifactKey: weights
            producerSubtask: weigh-updates
      parameters:
        Output:
          valueFromParameter:
            outputParameterKey: Output
            producerSubtask: weigh-updates
        shares:
          valueFromParameter:
            outputParameterKey: shares
            producerSubtask: weigh-updates
        trust:
          valueFromParameter:
            outputParameterKey: trust
            producerSubtask: weigh-updates
    tasks:
      weigh-updates:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-weigh-updates
        inputs:
          artifacts:
            evidence:
              componentInputArtifact: evidence
            model:
              componentInputArtifact: model
            previous:
              componentInputArtifact: previous
            updates:
              componentInputArtifact: updates
          parameters:
            mlflow_run:
              componentInputParameter: mlflow_run
            mlflow_uri:
              componentInputParameter: mlflow_uri
            weighting:
              componentInputParameter: weighting
        taskInfo:
          name: weigh-updates
  inputDefinitions:
    artifacts:
      evidence:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
        isArtifactList: true
        isOptional: true
      model:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        isOptional: true
      previous:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
        isOptional: true
      updates:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        isArtifactList: true
    parameters:
      mlflow_run:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      mlflow_uri:
        defaultValue: ''
        isOptional: true
        parameterType: STRING
      weighting:
        defaultValue: contribution
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      influence:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      memory:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      weights:
        artifactType:
          schemaTitle: system.Artifact
          schemaVersion: 0.0.1
    parameters:
      Output:
        parameterType: NUMBER_DOUBLE
      shares:
        parameterType: STRUCT
      trust:
        parameterType: STRUCT
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
