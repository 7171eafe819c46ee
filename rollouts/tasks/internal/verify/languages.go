package verify

import "strings"

// answerWords say "answer" in other languages, and isWords say "is".
var (
	answerWords = strings.Split("antwort|antwoord|réponse|respuesta|resposta|risposta|odpowiedź|odpověď|svaret|vastaus|válasz|"+
		"răspunsul|cevap|jawaban|jibu|đáp án|ответ|відповідь|απάντηση|الإجابة|الجواب|התשובה|उत्तर|উত্তর|คำตอบ|答案|正解|答え|정답", "|")
	isWords = strings.Split("ist|lautet|is|est|es|é|è|to|je|är|er|on|este|adalah|ni|là|это|це|είναι|هي|هو|היא|হল|[-–—]", "|")
)

// statedAbroad matches "The answer is" in those languages. A word such as "correct" may come after the noun.
var statedAbroad = `(?:` + strings.Join(answerWords, "|") + `)[a-z]{0,3}?(?: [\pL\pM]{4,})??\** ?` +
	`(?:[:：]| (?:` + strings.Join(isWords, "|") + `)(?: also| donc| daher)?(?: ?:| )|[是为為はが은는]+[:：、]?|คือ)|` +
	`(?:故|所以|因此|应)选择?[:：]?`

// closingCopula matches the "is" that some languages put after the answer.
const closingCopula = `です|である|입니다|이다| है`
