name: biopsies
mode: vertical
id: patient
label: diagnosis
privacy: {label_holders: [hospital]}   # the laboratory has no diagnosis, and does not learn it
sites:
  hospital: {data: hospital.csv}
  laboratory: {data: laboratory.csv}
