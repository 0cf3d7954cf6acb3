defaults: [cvae, _self_]

name: opt
description: The CVAE trained on the test patients too. An oracle, so it is shown but never ranked.

generator:
  sees_test: true
