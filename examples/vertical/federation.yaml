name: biopsies
mode: vertical
id: patient
label: diagnosis
share_labels: true   # the laboratory learns the diagnosis of the patients that it holds
sites:
  hospital: {data: hospital.csv}
  laboratory: {data: laboratory.csv, model: {type: mlp, hidden: [16]}}
