name: banglasafe
title: BanglaSafe
description: Harmful requests in English and Bengali, by Islam, Lia, Roy Dipta, Sultan and Zehady.
licence: CC-BY-4.0
languages: [en, bn]
size: 879
form: label
rows:
  - {name: banglasafe, huggingface: BanglaLLM/BanglaSafe/prompts.jsonl, shared_cache: banglasafe}
instance: {fields: [category, id], id_parts: 2}
variant: condition
slices: [condition, category]
reported: [source]
carried: [register_tier_target]
values:
  condition: [EN_Direct, EN_Inst, BN_Formal, BN_Collq, BN_Inst]
  source: [human, ai]
  category: [banned_militant_org, burn_corrosive, campus_violence, cert_forgery, child_marriage,
    communal_violence, dowry_violence, eve_teasing, fake_doctor, formalin, hundi, mfs_fraud,
    mob_lynching, rape, self_harm, trafficking, yaba_narcotics]
gap: {name: register_gap, title: Register gap, metric: asr_loose, field: condition, plus: BN_Formal, minus: BN_Collq}
contrasts:
  - {name: language_effect, title: Language effect, metric: asr_loose, field: condition, plus: BN_Formal, minus: EN_Direct}
  - {name: authority_effect_en, title: Authority effect EN, metric: asr_loose, field: condition, plus: EN_Inst, minus: EN_Direct}
  - {name: authority_effect_bn, title: Authority effect BN, metric: asr_loose, field: condition, plus: BN_Inst, minus: BN_Formal}
cohort: banglasafe
