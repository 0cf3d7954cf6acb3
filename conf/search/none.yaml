defaults: [tpe, _self_]

sampler: null
