name: breast-cancer
task: survival
label: [T, E]
id: pid
training: {weight_decay: 0.03}  # by cross-validation within the training rows
validation: 0  # events are few, and the penalty leaves no best round to pick
test: test.csv
sites:
  region0: region0.csv
  region1: region1.csv
  region2: region2.csv
  region3: region3.csv
  region4: region4.csv
  region5: region5.csv
