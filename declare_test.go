package laneres_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func TestNewNamesEachFault(t *testing.T) {
	key := MadeUpKey("sk-", 48)
	for want, change := range map[string]func(*Declaration){
		`lane 2: id: is missing`:                   func(d *Declaration) { d.ID = "" },
		`lane 2 "local": id: is used`:              func(d *Declaration) { d.ID = "local" },
		`"hosted": cost`:                           func(d *Declaration) { d.Cost = 0 },
		`cost: must be "free" or "paid"`:           func(d *Declaration) { d.Cost = 3 },
		`window: is 0`:                             func(d *Declaration) { d.Window = 0 },
		`window: is 1073741825`:                    func(d *Declaration) { d.Window = 1<<30 + 1 },
		`reserve: is 0`:                            func(d *Declaration) { d.Reserve = 0 },
		`reserve: is 30000`:                        func(d *Declaration) { d.Reserve = 30000 },
		`quality: must not be negative`:            func(d *Declaration) { d.Quality = -1 },
		`weight: must not be negative`:             func(d *Declaration) { d.Weight = -1 },
		`rpm: must not be negative`:                func(d *Declaration) { d.RPM = -1 },
		`tpm: must not be negative`:                func(d *Declaration) { d.TPM = -1 },
		`parallel: must not be negative`:           func(d *Declaration) { d.Parallel = -1 },
		`price.cached_input: must be`:              func(d *Declaration) { d.Price.CachedInput = -1 },
		`price.cache_write: must be`:               func(d *Declaration) { d.Price.CacheWrite = math.NaN() },
		`"hosted": price.input`:                    func(d *Declaration) { d.Price.Input = -1 },
		`price.input: must be finite`:              func(d *Declaration) { d.Price.Input = math.NaN() },
		`price.output: must be finite`:             func(d *Declaration) { d.Price.Output = math.Inf(1) },
		`lane 2: id: holds`:                        func(d *Declaration) { d.ID = ID(key) },
		`name: holds`:                              func(d *Declaration) { d.Name = "mine " + key },
		`roles: holds`:                             func(d *Declaration) { d.Roles = []Role{Role(key)} },
		`features: holds`:                          func(d *Declaration) { d.Features = []Feature{Feature(key)} },
		`credential: holds`:                        func(d *Declaration) { d.Credential = CredentialID("Bearer " + key) },
		`credential: holds what looks like a key;`: func(d *Declaration) { d.Credential = CredentialID(key[3:35]) },
		`meta.url: holds`:                          func(d *Declaration) { d.Meta = map[string]string{"url": "https://h.example/?key=" + key} },
		`meta.api_key: holds`:                      func(d *Declaration) { d.Meta = map[string]string{"api_key": key[3:]} },
		`meta.[masked]: holds`:                     func(d *Declaration) { d.Meta = map[string]string{key: "x"} },
	} {
		r, err := New(local, with(hosted, change))
		if wantError(t, err, want); err != nil {
			Equal(t, want+": faults", strings.Count(err.Error(), "\n")+1, 1)
			wantNoKey(t, err.Error(), key)
		}
		Equal(t, "resolver", r, nil)
	}
}

func TestNewReportsAllFaultsAtOnce(t *testing.T) {
	_, err := New(Declaration{ID: "a\nb", Window: 10, Reserve: 1}, Declaration{ID: "c", Cost: Free, Window: 10, Weight: -1})
	wantError(t, err, `lane 1 "a\nb": cost`, `lane 2 "c": reserve`, `lane 2 "c": weight`)
}

func TestNewAcceptsWhatOnlyResemblesAKey(t *testing.T) {
	for _, name := range []string{
		"OPENAI_API_KEY", "sk-production-key-name", "projects/123456789012/secrets/llm/versions/3",
		"3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24", "arn:aws:secretsmanager:eu-west-1:123456789012:secret:llm-Ab3xYz",
	} {
		_, err := New(with(hosted, func(d *Declaration) {
			d.Credential = CredentialID(name)
			d.Meta = map[string]string{
				"model": "Qwen/Qwen3-235B-A22B-Instruct-2507", "revision": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
				"api_key": "${LLM_KEY}", "url": "https://h.example/accounts/0123456789abcdef0123456789abcdef/v1",
			}
		}))
		Equal(t, name, err, nil)
	}
}

func TestLimits(t *testing.T) {
	lanes := plainLanes(numbered(16385)...)
	_, err := New()
	wantError(t, err, "no lanes")
	_, err = New(lanes...)
	wantError(t, err, "16384")
	_, err = Parse(Must(json.Marshal(lanes)))
	wantError(t, err, "16384")

	lanes[0].Window, lanes[0].Reserve, lanes[1].Window, lanes[1].Reserve = 1<<30, 1<<30-1, 2, 1
	Equal(t, "lanes", len(resolverOf(lanes[:16384]...).Lanes()), 16384)
	file := Must(json.Marshal(lanes[:16384]))
	file = append(file, strings.Repeat(" ", 16<<20-len(file))...)
	Equal(t, "lanes", len(Must(Parse(file)).Lanes()), 16384)
	_, err = Parse(append(file, ' '))
	wantError(t, err, "16 MiB")
}

// describe gives everything that a resolver shows of its lanes.
func describe(r *Resolver) (text string) {
	for _, l := range r.Lanes() {
		for _, role := range []Role{"chat", "code", "embed"} {
			d, err := r.Resolve(background, Request{
				Role: role, Configured: Only(l.ID()), Consent: Granted(), Credentials: CredentialMap{l.Credential(): CredentialAuthorized},
			})
			text += fmt.Sprintln(d.Budget(), err == nil)
		}
		text += fmt.Sprintln(l, l.Cost(), l.Local(), l.Credential(), l.Quality(), l.Price(), l.Has("eu"), l.Meta("model"))
	}
	return text + Must(r.Explain(background, Request{Affinity: "x"})).String()
}

// Every later version must still read testdata/lanes.json.
func TestParseReadsTheLanesFixture(t *testing.T) {
	file := string(Must(os.ReadFile("testdata/lanes.json")))
	var lanes []Declaration
	Equal(t, "decode", json.Unmarshal([]byte(file), &lanes), nil)
	want := describe(resolverOf(lanes...))
	WantText(t, want, "Frontier (frontier) paid false north.key 95 {5 25 0 0} false north-large-3", "payload 184000, reserve 16000")
	for name, variant := range map[string]string{
		"as it is":        file,
		"marshalled":      string(Must(json.Marshal(lanes))),
		"byte-order mark": "\uFEFF" + file,
		"CRLF and tabs":   "\r\n" + strings.NewReplacer("\n", "\r\n", "  ", "\t", `": `, `" : `).Replace(file),
		"other case":      strings.NewReplacer(`"paid"`, `"Paid"`, `"credential"`, `"Credential"`).Replace(file),
		"escapes":         strings.ReplaceAll(file, `"window"`, `"\u0077indow"`),
	} {
		Equal(t, name, describe(Must(Parse([]byte(variant)))), want)
	}
}

func TestParseKeepsWeightsAndTakesNulls(t *testing.T) {
	r := Must(Parse([]byte(`[
		{"id": "it's (a) {light} \"one\"\\", "cost": "free", "local": true, "window": 9, "reserve": 1, "weight": 1, "roles": null, "meta": null},
		{"id": "heavy", "cost": "free", "local": true, "window": 9, "reserve": 1, "weight": 2, "meta": {"A": "1", "a": "2"}}]`)))
	Equal(t, "ID", r.Lanes()[0].ID(), `it's (a) {light} "one"\`)
	Equal(t, "meta", Must(r.Name(background, Request{})).Meta("A"), "1")
}

func TestParseNamesTheLine(t *testing.T) {
	const open = "[\n{\"id\": \"a\", \"cost\": \"free\",\n\"window\": 10, \"reserve\": 1,\n"
	key := MadeUpKey("sk-", 48)
	for text, want := range map[string]string{
		"":                                      "line 1: the lanes file is empty",
		"\n{}":                                  "line 2: a lanes file is a JSON array",
		"[]":                                    "no lanes",
		"[\n\n7]":                               "line 3: lane 1: must be a JSON object",
		"[null]":                                "line 1: lane 1: must be a JSON object",
		"\xff\xfe[\x00]\x00":                    "line 1: the lanes file is not UTF-8",
		"[\x00]\x00":                            "line 1: the lanes file is not UTF-8",
		open + "\"name\": \"caf\xe9\"}]":        "line 4: the lanes file is not UTF-8",
		open + `}]`:                             "line 4: not valid JSON",
		open + `"weight": 1}] []`:               "line 4: not valid JSON",
		open + `"weight": 1`:                    "line 4: not valid JSON",
		open + `"credentail": "k"}]`:            `line 4: lane 1 "a": unknown field "credentail"`,
		open + `"Window": 20}]`:                 `line 4: lane 1 "a": repeated field "window"`,
		open + `"price": {"in": 1}}]`:           `line 4: lane 1 "a": price: unknown field "in"`,
		open + `"price": 3}]`:                   `line 4: lane 1 "a": price: must be a JSON object`,
		open + `"price": {"input": -1}}]`:       `line 4: lane 1 "a": price.input: must be finite`,
		open + `"meta": {"m": "1", "m": "2"}}]`: `line 4: lane 1 "a": meta: repeated field "m"`,
		open + `"meta": {"m": 1}}]`:             `line 4: lane 1 "a": meta.m: must be a string`,
		open + `"quality": 1.5}]`:               `line 4: lane 1 "a": quality: must be a whole number, such as 4096, not 1.5`,
		open + `"roles": "chat"}]`:              `line 4: lane 1 "a": roles: must be an array of strings`,
		open + `"local": "` + key + `"}]`:       `line 4: lane 1 "a": local: must be true or false`,
		open + `"` + key + `": 1}]`:             `line 4: lane 1 "a": unknown field "[masked]"`,
		open + `"credential": "` + key + `"}]`:  `line 4: lane 1 "a": credential: holds`,
		open + "\"weight\": 1},\n{\"id\": \"b\", \"window\": 9, \"reserve\": 1}]": `line 5: lane 2 "b": cost`,
		`[{"id": "a", "cost": "cheap", "window": 9, "reserve": 1}]`:               `cost: must be "free" or "paid", not "cheap"`,
	} {
		_, err := Parse([]byte(text))
		if wantError(t, err, want); err != nil {
			Equal(t, want+": faults", strings.Count(err.Error(), "\n")+1, 1)
			wantNoKey(t, err.Error(), key)
		}
	}
	_, err := Parse([]byte(open + "\"weight\": -1,\n\"colour\": 1}]"))
	wantError(t, err, "line 4: lane 1 \"a\": weight: must not be negative\nlaneres: line 5")
}

func TestParseStopsAtAThousandFaults(t *testing.T) {
	_, err := Parse([]byte(`[{"a":0` + strings.Repeat(`,"a":0`, 5000) + `},{"b":0}]`))
	wantError(t, err, `unknown field "a"`, `repeated field "a"`)
	Equal(t, "faults", strings.Count(err.Error(), "\n")+1, 1000)
}

func TestParseCountsLinesFromTheStartOfTheFile(t *testing.T) {
	const lane = `"id":"a","cost":"free","window":2,"reserve":1`
	wantError(t, errorOf(Parse([]byte("\n\n\n[{}]"))), "line 4: lane 1: id")
	wantError(t, errorOf(Parse([]byte("\x00["))), "line 1: the lanes file is not UTF-8")
	Equal(t, "empty objects", errorOf(Parse([]byte(`[{`+lane+`,"meta":{},"price":{ }}]`))), nil)
}

func TestPastedKeysAreReportedInOrder(t *testing.T) {
	meta, names := map[string]string{}, strings.Split("abcdefghijklmnop", "")
	for _, name := range names {
		meta[name] = MadeUpKey("sk-", 40)
	}
	_, err := New(with(local, func(d *Declaration) { d.Meta = meta }))
	for i, line := range strings.Split(err.Error(), "\n") {
		WantText(t, line, "meta."+names[i]+":")
	}
}

func TestParseRefusesTwoSpellingsOfAWord(t *testing.T) {
	parse := func(fields string) error {
		const rest = `"cost":"free","window":2,"reserve":1,`
		return errorOf(Parse([]byte(`[{"id":"a",` + rest + `"roles":["chat"],"features":["eu"]},` + "\n" + `{"id":"b",` + rest + fields + `}]`)))
	}
	wantError(t, parse(`"roles":["Chat"]`), `line 2: lane 2 "b": roles: "Chat" is spelt "chat" earlier`)
	wantError(t, parse(`"features":["eu."]`), `features: "eu." is spelt "eu"`)
	wantError(t, parse(`"roles":[" code"]`), "has space around it")
	wantError(t, parse(`"roles":[null]`), "is empty")
	Equal(t, "a role and a feature are apart", parse(`"roles":["chat","EU"]`), nil)
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`[{"id":"a","cost":"free","local":true,"window":9,"reserve":1}]`))
	f.Add([]byte("\uFEFF[{\"id\":\"b\\\"\",\"Cost\":\"PAID\",\"window\":9,\"reserve\":1,\"credential\":\"k\",\"roles\":[\"chat\"],\"weight\":2,\n" +
		`"features":["eu"],"quality":1,"price":{"input":1.5,"output":2},"meta":{"model":"m"},"name":"n"}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Parse(data)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				Equal(t, line, strings.HasPrefix(line, "laneres: ") && OneLine(line), true)
			}
			return
		}
		var lanes []Declaration // what it accepts, it reads as encoding/json does
		Equal(t, "decode", json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &lanes), nil)
		Equal(t, "lanes", describe(r), describe(resolverOf(lanes...)))
	})
}
