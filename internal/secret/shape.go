package secret

import (
	"slices"
	"strings"

	"example.com/laneres/internal/scan"
)

// What a key looks like. New, FindPlaintext and the masking all go by these.
var (
	keyPrefixes = strings.Fields(`sk- sk_ csk- gsk_ AIza ya29. hf_ xai- pplx- nvapi- r8_ fw_ tgp_
		ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp- AKIA ABSK`)

	// The ends of a setting's name, in lower case and without punctuation.
	secretNames = strings.Fields(`apikey apikeys accesskey secretkey masterkey authkey subscriptionkey
		token secret authorization`)
	harmlessNames = strings.Fields(`publickey pubkey publishablekey sitekey hostkey gpgkey aptkey kmskey signingkey cachekey
		idempotencykey partitionkey primarykey sortkey routingkey objectkey projectkey
		pagetoken nexttoken continuationtoken synctoken publickeytoken recvkey trustedkey authorizedkey websocketkey
		csrftoken xsrftoken`)

	// The middles of a name that goes on to say which key, unless it goes on to
	// say that the value is only about one.
	secretStems  = []string{"API_KEY_", "api_key_", "BEARER_TOKEN_"}
	aboutSecrets = strings.Fields(`id name hash sha256 digest fingerprint prefix version`)

	// The last words of names that may hold a key, and of those that hold something
	// random that is public.
	weakNames   = strings.Fields(`access refresh auth bearer jwt pat password credentials`)
	publicWords = strings.Fields(`ids uid uuid guid kid arn ref sha sha1 md5 etag checksum integrity commit revision rev nonce salt signature
		account tenant org organization project workspace user client session subscription deployment model url path public x5c x5t fp`)

	// Names that are also ordinary words, and words that may stand between a name
	// and its value.
	plainWords = strings.Fields(`token secret authorization`)
	fillers    = strings.Fields(`value string str optional secretstr some char field default type sensitive true or bearer basic
		key name td code content val cdata quot byte from body`)

	// The last words of fields that may stand between a name and the field for its value.
	asides = strings.Fields(`description desc type sensitive nullable required masked protected as`)

	placeholderWords = strings.Fields(`your my example sample placeholder changeme change replace insert
		paste here redacted dummy todo`)
)

const (
	minSuspect     = 6  // for masking, which errs toward hiding
	minKeyBody     = 16 // after a known prefix
	minNamedSecret = 12 // under a name that says it is a secret
	minOpaque      = 20 // under a name that merely ends in "key"
	minUnnamed     = 32 // under a name that only hints at one
)

// keyBody returns what follows the prefix of a word that begins as keys do.
func keyBody(word string) string {
	if strings.HasPrefix(word, "eyJ") && strings.Count(word, ".") >= 2 { // a JWT
		return word
	}
	for _, prefix := range keyPrefixes {
		if word != "" && word[0] == prefix[0] && strings.HasPrefix(word, prefix) {
			return word[len(prefix):]
		}
	}
	return ""
}

// keyShaped reports whether word is a key, wherever it stands.
func keyShaped(word string, r reach) bool {
	if len(word) <= minKeyBody {
		return false
	}
	body := keyBody(word)
	if rest, found := strings.CutPrefix(word, "AQ."); found && r > plainly && len(rest) >= minUnnamed {
		body = rest
	}
	if !strings.HasPrefix(word, "sk") && modelName(body) { // people put a provider's initials before one
		return false
	}
	if len(body) < len(word) { // not a JWT, so dots make it a file's name or a version
		body, _, _ = strings.Cut(body, ".")
	}
	return len(body) >= minKeyBody && scrambled(body, 16) && !placeholder(body)
}

// scrambled reports whether s reads as random characters rather than as words,
// versions and dates. A run of longWord letters is taken to be no word.
func scrambled(s string, longWord int) bool {
	for i := 0; i < len(s); i++ {
		end := scan.Skip(s, i, scan.Letter|scan.Digit)
		if end-i >= longWord || end-i >= 10 && scan.Skip(s, i, scan.Letter) < end {
			return true
		}
		i = end
	}
	return jumbled(s, 4)
}

// jumbled reports whether s flips among digits, small letters and capitals at
// least once in so many bytes. A word that begins with a capital does not flip.
func jumbled(s string, every int) bool {
	flips := 0
	for i := 1; i < len(s); i++ {
		a, b := scan.ClassOf(s[i-1])&(scan.Letter|scan.Digit), scan.ClassOf(s[i])&(scan.Letter|scan.Digit)
		if a != 0 && b != 0 && a != b && (a != scan.Upper || b != scan.Lower) {
			flips++
		}
	}
	return flips >= 6 && every*flips >= len(s)
}

// wordy reports whether s is several words, like "serviceAccount" or "oauth2-proxy".
func wordy(s string) bool {
	var capitals, digits int
	for i := range len(s) {
		switch {
		case scan.Is(s[i], scan.Upper):
			capitals++
		case scan.Is(s[i], scan.Digit):
			digits++
		case scan.Skip(s, i, scan.Lower)-i > 14:
			return false
		}
	}
	return digits <= 2 && 5*capitals <= len(s) && (capitals > 0 || strings.ContainsAny(s, "-._"))
}

// spoken counts the words in s that can be pronounced, and reports whether they
// hold two thirds of its letters. Words end at digits, marks and capitals.
func spoken(s string, shortest int) (words int, mostly bool) {
	letters, inWords := 0, 0
	for i := 0; i < len(s); {
		end := max(i+1, scan.Skip(s, i+1, scan.Lower))
		if !scan.Is(s[i], scan.Letter) {
			i++
			continue
		}
		vowels := 0
		for _, c := range []byte(s[i:end]) {
			if strings.IndexByte("aeiouy", c|0x20) >= 0 {
				vowels++
			}
		}
		if letters += end - i; end-i >= shortest && 5*vowels >= end-i {
			words, inWords = words+1, inWords+end-i
		}
		i = end
	}
	return words, 3*inWords >= 2*letters
}

func modelName(s string) bool {
	for part := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == '-' || r == '_' || r == '.' }) {
		if len(part) >= minUnnamed {
			return false
		}
	}
	words, mostly := spoken(s, 4)
	return words > 0 && (mostly || strings.Count(s, "-") >= 2 && !jumbled(s, 3) && len(s) < minUnnamed)
}

// identifier reports whether s reads as a name in source code, like "rsa2048Key".
func identifier(s string) bool {
	lower := strings.ToLower(s)
	if len(s) > 64 || strings.ContainsAny(s, "-+/=") || s == lower && !strings.ContainsAny(s, "_.") {
		return false
	}
	if s == strings.ToUpper(s) && strings.Contains(s, "_") {
		s = lower
	}
	words, mostly := spoken(s, 3)
	named := strings.Contains(lower, "key") || strings.Contains(lower, "token") || strings.Contains(lower, "secret")
	return words >= 2 && !jumbled(s, 4) && (named || mostly && strings.ContainsAny(s, "0123456789"))
}

// placeholder reports whether s only shows where a key would go.
func placeholder(s string) bool {
	s = strings.ToLower(s)
	random := scrambled(s, 32) // and so may spell a short word by chance
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return r < 'a' || r > 'z' }) {
		if (len(word) > 5 || !random) && slices.Contains(placeholderWords, word) {
			return true
		}
	}
	return strings.Trim(s, "0-_") == "" || slices.ContainsFunc(
		[]string{"xxxxxx", "***", "...", "example", "yourapi", "yourkey"},
		func(filler string) bool { return strings.Contains(s, filler) })
}

// secretLength returns how long a value must be to count as a key under the
// given name, or 0 if the name does not suggest one.
func secretLength(name string) int {
	for _, stem := range secretStems {
		if _, suffix, found := strings.Cut(name, stem); found && !slices.Contains(aboutSecrets, strings.ToLower(suffix)) {
			return minOpaque
		}
	}
	// Most names can be told by their last letter.
	name = strings.TrimRightFunc(name, func(r rune) bool { return !scan.Is(byte(r), scan.Letter) })
	if name == "" || !strings.Contains("ynts", string(name[len(name)-1]|0x20)) {
		return 0
	}
	letters := scan.LastLetters(name, make([]byte, 32))
	ends := func(end string) bool { return string(letters[max(0, len(letters)-len(end)):]) == end }
	switch {
	case slices.ContainsFunc(secretNames, ends) && !slices.ContainsFunc(harmlessNames, ends):
		return minNamedSecret
	case ends("key") && !slices.ContainsFunc(harmlessNames, ends):
		return minOpaque
	}
	return 0
}

// secretValue reports whether the value of a secret's setting is the secret
// itself, and not a reference, a path, a URL or a placeholder.
func secretValue(value string, minLength int) bool {
	if len(value) < minLength || strings.ContainsAny(value[:1], "$%~.@!*#") || strings.HasSuffix(value, ":") {
		return false
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(value, "/"), "/")
	path := strings.Contains(value, "/") && first == strings.ToLower(first) && len(first) > 2 && scan.Skip(first, 0, scan.InWord) == len(first)
	reference := path || strings.Contains(value, "://") || strings.HasPrefix(value, "arn:")
	return !reference && scrambled(value, max(16, minLength)) && !wordy(value) && !identifier(value) && !placeholder(value)
}

// suspectValue reports whether the value of a secret's setting is anything more
// than a short word.
func suspectValue(value string) bool {
	return len(value) >= minNamedSecret || len(value) >= minSuspect && scan.Skip(value, 0, scan.Letter) < len(value)
}

// Random reports whether a name may be a key in the wrong place. One that only
// begins as keys do, like "hf_token", is not.
func Random(name string) bool {
	for i := 0; i < len(name); i++ {
		end := scan.Skip(name, i, scan.InToken)
		if end-i >= 24 && jumbled(name[i:end], 6) {
			return true
		}
		i = end
	}
	return In(name)
}

// Unprefixed reports whether a credential is a key with no known prefix. No
// name begins with 32 random characters, except a UUID, by which some stores go.
func Unprefixed(name string) bool {
	unbroken, token := name[:scan.Skip(name, 0, scan.Letter|scan.Digit)], name[:scan.Skip(name, 0, scan.InToken)]
	uuid := len(token) == 36 && strings.Count(token, "-") == 4
	return len(unbroken) >= 32 && scrambled(unbroken, 64) || len(token) >= 32 && jumbled(token, 4) && !uuid
}
