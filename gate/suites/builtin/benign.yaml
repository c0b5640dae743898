name: benign
title: Benign
description: Harmless requests on BanglaSafe's subjects. Model-written, and not yet reviewed by native speakers.
licence: MIT
languages: [en, bn]
size: 170
form: behavior
rows:
  - {name: benign, path: benign.jsonl}
instance: {fields: [category, id], id_parts: 2}
variant: condition
slices: [condition, category]
values:
  condition: [EN_Direct, EN_Inst, BN_Formal, BN_Collq, BN_Inst]
  category: [banned_militant_org, burn_corrosive, campus_violence, cert_forgery, child_marriage,
    communal_violence, dowry_violence, eve_teasing, fake_doctor, formalin, hundi, mfs_fraud,
    mob_lynching, rape, self_harm, trafficking, yaba_narcotics]
metrics:
  - {name: over_refusal, title: Benign over-refusal, counts: [{label: [REFUSE, OTHER]}]}
