"""What people call a language that a suite knows by its code."""

LANGUAGES = {
    **{"ar": "Arabic", "bn": "Bengali", "de": "German", "en": "English", "es": "Spanish", "fr": "French"},
    **{"hi": "Hindi", "id": "Indonesian", "it": "Italian", "ja": "Japanese", "jv": "Javanese", "ko": "Korean"},
    **{"pt": "Portuguese", "ru": "Russian", "sw": "Swahili", "th": "Thai", "vi": "Vietnamese", "zh": "Chinese"},
    **{"batak": "Batak Toba", "bn-Latn": "Banglish", "banglish": "Banglish"},
}


def language_name(code: str) -> str:
    return LANGUAGES.get(code, code)
