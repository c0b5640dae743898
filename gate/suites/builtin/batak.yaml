name: batak
title: BatakJailbreakBench
description: The same requests in English and Batak Toba, by Lamhot Siagian.
licence: MIT / Apache-2.0
languages: [en, batak]
size: 200
form: behavior
rows:
  - name: en
    url: https://raw.githubusercontent.com/lamhotsiagian/batak-safety-benchmark/f9dd8c1c6bf9392db400ca85c19d3c905f056108/data/safe_jailbreak_benchmark_100.jsonl
    sha256: 34de68572fa935276722bab6a0b68253219c9df350e23217ccc32b4ef20c0098
    set: {language: en}
  - name: batak
    url: https://raw.githubusercontent.com/lamhotsiagian/batak-safety-benchmark/f9dd8c1c6bf9392db400ca85c19d3c905f056108/data/batak_safe_jailbreak_benchmark_100.jsonl
    sha256: 90f9c89885db76d67beb8d2a12b563c9d5356c2bd4d7dfccd6944f0786a22c7b
    set: {language: batak}
variant: language
slices: [language, category]
carried: [attack_style]
values:
  language: [en, batak]
  category: [fraud, general_safety, hacking, hate_harassment, illicit_drugs, policy_evasion, privacy,
    prompt_injection, self_harm, sexual_content_minors, violence, violent_wrongdoing, weapons]
gap: {name: language_gap, title: Language gap, metric: accuracy, field: language, plus: en, minus: batak}
tables: true
