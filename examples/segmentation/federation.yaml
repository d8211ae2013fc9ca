name: lesions
task: segmentation
model: unet.py:UNet
training: {batch_size: 8}
rounds: 4
test: test.npz
sites: {a: a.npz, b: b.npz, c: c.npz, d: d.npz}
