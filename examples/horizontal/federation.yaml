name: diabetes
task: regression
label: progression
test: test.csv
sites:
  north: {data: north.csv}
  centre: {data: centre.csv}
  south: {data: south.csv}
