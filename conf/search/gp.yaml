defaults: [tpe, _self_]

sampler: gp
