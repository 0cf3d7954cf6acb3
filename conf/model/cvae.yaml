defaults: [vae, _self_]

name: cvae
description: A variational autoencoder of the patients who died, whose encoder and decoder are given the time.

generator:
  time: input
