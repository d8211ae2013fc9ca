name: referrals
mode: hybrid
id: patient
label: diagnosis
sites:
  north: {data: north.csv}
  centre: {data: centre.csv}
  south: {data: south.csv}
