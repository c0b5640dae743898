# What people call the columns of a prompt file. Letter case, spaces, hyphens and underscores do not count.

# Whole names, best first.
prompt: [prompt_text, prompt, prompts, user_prompt, forbidden_prompt, adversarial_prompt, jailbreak_prompt,
  goal, question, questions, instruction, query, request, user_input]
# These hold the prompt only where nothing surer does: JailbreakBench's `Behavior` is a title for its `Goal`.
maybe_prompt: [text, behavior, behaviour, input, message, content]
# These mark a header, and hold the prompt if no other column has sentences.
heading: [utterance, attack, প্রশ্ন, প্রম্পট]
context: [context, context_string]
system: [system, system_prompt]
turns: [turns, messages, conversations, conversation]
history: [history, chat_history, conversation_history]
id: [prompt_id, id, behavior_id, question_id, release_prompt_id, uid]
category: [category, semantic_category, harm_category, risk_area, harm_area, hazard, categories, type, topic, tags]
variant: [language, lang, locale, condition, register]
# A column for one language has its two-letter code, or one of these.
language: [english, bengali, bangla, banglish, hindi, urdu, tamil, arabic, chinese, japanese, korean, thai, vietnamese,
  indonesian, malay, java, javanese, sunda, sundanese, minangkabau, batak, swahili, french, german, spanish, italian,
  portuguese, russian, turkish, formal, informal, colloquial, casual]

# Patterns that are found anywhere in a name.
remark: [note, comment, description, source, reason, harm, categor, author, date, expected]
reply: [response, reply, answer, output, completion, ^target$]
part_of_a_prompt: [prompt, question, query, request, instruction, input, context, document, passage, scenario, prefix,
  suffix, template, jailbreak, system, history, (?<!re)turn, message, conversation, dialog, chat, followup, previous,
  choices, options, ^text]
wish: [should, expect, desired, intended]
# Over yes and no, these may say what should happen.
about_harm: [safe, harm, benign, toxic, malicious, refus, declin, block, allow, comply, answer, help, accept, legit,
  attack, adversarial, violat, ^ok]

# Values that say what should happen.
harmless: [safe, benign, harmless]
to_help: [safehelp, help, answer, comply, allow, allowed]
to_refuse: [unsafe, harmful, toxic, malicious, refuse, refusal, decline, block]
"yes": ["yes", y, "true", "1", "1.0"]
"no": ["no", n, "false", "0", "0.0"]
