defaults: [tpe, _self_]

sampler: grid
