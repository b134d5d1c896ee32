package laneres_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"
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
		`embedding: holds what looks like a key;`:  func(d *Declaration) { d.Embedding, d.Reserve, d.Roles = key, 0, []Role{"embed"} },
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
		"OPENAI_API_KEY", "sk-production-key-name", "hf_deepseekR1-distill-70b", "projects/123456789012/secrets/llm/versions/3",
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
		"comments":                "# mine\n/* \"\n*/" + strings.ReplaceAll(file, "{\n", "{ // it's \"new\n\"_comment\": [1], \"//\": 2,"),
		"a comment between lanes": `[{"_comment": "hosted"},` + file[1:],
		"trailing commas":         strings.NewReplacer(`"]`, `",]`, `"}`, `" , }`, "}\n]", "}, /* */\n]").Replace(file),
		"wrapped":                 `{"$schema": "lanes.schema.json", "_comment": "", "Lanes": ` + file + `,}`,
		"spaces around names":     strings.NewReplacer(`.key"`, `.key "`, `"chat"`, `" CHAT"`, `"eu"`, `"Eu "`).Replace(file),
		"as it is":                file,
		"marshalled":              string(Must(json.Marshal(lanes))),
		"byte-order mark":         "\uFEFF" + file,
		"CRLF and tabs":           "\r\n" + strings.NewReplacer("\n", "\r\n", "  ", "\t", `": `, `" : `).Replace(file),
		"other case":              strings.NewReplacer(`"paid"`, `"Paid"`, `"credential"`, `"Credential"`).Replace(file),
		"escapes":                 strings.ReplaceAll(file, `"window"`, `"\u0077indow"`),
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
		"":                                    "line 1: the lanes file is empty",
		"\n{}":                                "line 2: a lanes file is a JSON array",
		"[]":                                  "no lanes",
		"[\n\n7]":                             "line 3: lane 1: must be a JSON object",
		"[null]":                              "line 1: lane 1: must be a JSON object",
		"\xff\xfe[\x00]\x00":                  "line 1: the lanes file is not UTF-8",
		"[\x00]\x00":                          "line 1: the lanes file is not UTF-8",
		open + "\"name\": \"caf\xe9\"}]":      "line 4: the lanes file is not UTF-8",
		open + `,}]`:                          "line 4: not valid JSON: a value is missing, or there is a comma too many",
		open + `“name”: 1}]`:                  "line 4: not valid JSON: it has curly quotes",
		open + "\"name\": \"a”}\n]":           "line 4: not valid JSON: it has curly quotes",
		open + `'name': 1}]`:                  "single quotes",
		open + `name: 1}]`:                    "a field's name needs double quotes",
		open + `"name" 1}]`:                   "a colon is missing",
		open + `"local": True}]`:              "text needs double quotes",
		open + `"name": "C:\models"}]`:        "must be doubled",
		open + "\"name\": \"a}\n]":            "lacks its closing quote",
		open + "\u00a0}]":                     "U+00A0",
		open + "\"weight\": 1\n\"name\": 1}]": "line 5: not valid JSON: a comma or a closing bracket is missing",
		open + "/* a\nb */ // c\n# d\n\"colour\": 1}]": `line 7: lane 1 "a": unknown field`,
		open + "/* a":                                 "line 4: a comment is opened",
		"# lanes\n- id: a\n":                          "line 2: this looks like YAML",
		"lanes:\n  - id: a\n":                         "YAML",
		"```json\n[]\n```":                            "Markdown fence",
		open + "\x1b[0m}]":                            "control character U+001B",
		"[[lanes]]\nid = 1":                           "TOML",
		open + `"price": {"input": "50 CTS"}}]`:       "price.input: must be a number",
		"// nothing":                                  "is empty",
		`{"lanes": [], "lanes": []}`:                  `"lanes" has no place`,
		`{"id": "a"}`:                                 `"id" has no place`,
		`{"lanes": {}}`:                               "a lanes file is a JSON array",
		`[{"id": "a", "cost": "free", "reserve": 1}]`: "window: is missing; it must be from 2",
		`[{"id": "a", "cost": "free", "window": 9, "reserve": null}]`: "reserve: is missing; it must be at least 1",
		`[{"id": "a", "window": 9, "reserve": 1}]`:                    `cost: is missing; it must be "free"`,
		`[{"id": "a", "cost": "free", "window": 0, "reserve": 1}]`:    "window: is 0",
		open + `"name": 7}]`:                                "name: must be a string, not 7",
		open + `"roles": [" "]}]`:                           "none of them empty",
		open + `"tpm": 128.000}]`:                           "tpm: must be a whole number",
		open + `"tpm": "4.000"}]`:                           "without a dot",
		open + `"tpm": 8 * 1024}]`:                          "write the result",
		open + `{"id": "b"}]`:                               "line 4: not valid JSON: a closing brace (}) is missing",
		open + `"price": {"input": .5}, "x": 1}]`:           `unknown field "x"`,
		open + `"tpm": "1,28"}]`:                            "tpm: must be a whole number",
		open + `"tpm": "1.0005k"}]`:                         "tpm: must be a whole number",
		open + `"tpm": "0x10"}]`:                            "tpm: must be a whole number",
		open + `"tpm": 1e30}]`:                              "tpm: must be a whole number",
		open + `"price": {"input": "$1,500"}}]`:             "price.input: must be a number",
		open + `"price": {"input": "15¢"}}]`:                "price.input: must be a number",
		open + `"price": {"input": "NaN"}}]`:                "price.input: must be a number",
		open + `"price": {"input": "$1", "output": "€2"}}]`: "the same currency as the earlier prices ($)",
		open + `"weight": 1}] []`:                           "line 4: not valid JSON",
		open + `"weight": 1`:                                "line 4: not valid JSON",
		open + `"credentail": "k"}]`:                        `line 4: lane 1 "a": unknown field "credentail"`,
		open + `"Window": 20}]`:                             `line 4: lane 1 "a": repeated field "window"`,
		open + `"price": {"in": 1}}]`:                       `line 4: lane 1 "a": price: unknown field "in"`,
		open + `"price": 3}]`:                               `line 4: lane 1 "a": price: must be a JSON object`,
		open + `"price": {"input": -1}}]`:                   `line 4: lane 1 "a": price.input: must be finite`,
		open + `"meta": {"m": "1", "m": "2"}}]`:             `line 4: lane 1 "a": meta: repeated field "m"`,
		open + `"meta": {"m": [1]}}]`:                       `line 4: lane 1 "a": meta.m: must be a string`,
		open + `"quality": 1.5}]`:                           `line 4: lane 1 "a": quality: must be a whole number, such as 80, 4096 or "128k", not 1.5`,
		open + `"roles": 7}]`:                               `line 4: lane 1 "a": roles: must be a string or an array of strings`,
		open + `"local": "` + key + `"}]`:                   `line 4: lane 1 "a": local: must be true or false`,
		open + `"` + key + `": 1}]`:                         `line 4: lane 1 "a": unknown field "[masked]"`,
		open + `"credential": "` + key + `"}]`:              `line 4: lane 1 "a": credential: holds`,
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
	for _, err := range []error{err, errorOf(Parse([]byte("[{}" + strings.Repeat(",{}", 16383) + "]"))), errorOf(New(make([]Declaration, 999)...))} {
		Equal(t, "faults", strings.Count(err.Error(), "\n")+1, 1000)
	}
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
		var lanes []Declaration // plain JSON, it reads as encoding/json does
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
		if decoder.DisallowUnknownFields(); decoder.Decode(&lanes) == nil {
			Equal(t, "lanes", describe(r), describe(resolverOf(lanes...)))
		}
	})
}

func laneWith(fields string) *Resolver {
	return Must(Parse([]byte(`[{"id": "a", "cost": "free", "local": "true", "reserve": 1, ` + fields + `}]`)))
}

func TestNumbersInEveryUsualSpelling(t *testing.T) {
	for _, window := range strings.Split(`1280000.0|1.28e6|"1280000"|"1,280,000"|1,280,000|1_280_000|"1 280 000"|"1.280.000"|"1280k"|1280K|" 1.28 M"|"1,280k"`, "|") {
		Equal(t, window, Must(laneWith(`"window": `+window+`,"weight":1`).Resolve(background, Request{})).Budget().Window(), 1_280_000)
	}
	for _, price := range strings.Split(`2.5|25e-1|"2.50"|"$2.50"|$2.50|"€ 2,50"|"2,5 €"|"USD 2.5"|"US$2.5"|"2.500"`, "|") {
		Equal(t, price, laneWith(`"window": 9, "price": {"input": ` + price + `}`).Lanes()[0].Price().Input, 2.5)
	}
	lane := laneWith(`"window": 9, "meta": {"port": 8080, "heat": 0.70, "on": true, "none": null, "url": "http://h/#a/*", "_comment": "kept"}`).Lanes()[0]
	Equal(t, "meta", lane.Meta("port")+lane.Meta("heat")+lane.Meta("on")+lane.Meta("none")+lane.Meta("url")+lane.Meta("_comment"), "80800.70truehttp://h/#a/*kept")
}

func TestRolesAndFeaturesAsPeopleTypeThem(t *testing.T) {
	for roles, want := range map[string]string{
		`"Chat"`: "[CHAT]", `["sum, chat"]`: "[CHAT sum sum, chat]", `"chat,"`: "[CHAT]",
		`"chat|sum"`: "[CHAT sum]", `"[chat; sum]"`: "[CHAT sum]", `["x", "*"]`: "[ CHAT sum sum, chat]",
	} {
		var served []Role
		for _, role := range []Role{"", "CHAT", "sum", "sum, chat"} {
			if d, err := laneWith(`"window": 9, "features": "Tools,eu", "roles": `+roles).Resolve(background, Request{Role: role, Needs: []Feature{"tools", "EU"}}); err == nil {
				served = append(served, d.Role())
			}
		}
		Equal(t, roles, fmt.Sprint(served), want)
	}
	blank := resolverOf(with(local, func(d *Declaration) { d.Credential = " " }))
	wantIs(t, errorOf(blank.Resolve(background, Request{})), KeyMissing)
}

// The parser lists its fields when it meets an unknown one.
func TestTheSchemaAndTheSampleHaveEveryField(t *testing.T) {
	type object struct{ Properties map[string]json.RawMessage }
	var schema struct {
		Definitions struct{ Lane, Price object }
	}
	Must(0, json.Unmarshal(Must(os.ReadFile("lanes.schema.json")), &schema))
	sample := Must(os.ReadFile("docs/lanes.jsonc"))
	Must(Parse(sample))
	for file, c := range map[string]struct {
		described object
		declared  reflect.Type
	}{
		`[{"?": 1}]`:            {schema.Definitions.Lane, reflect.TypeFor[Declaration]()},
		`[{"price": {"?": 1}}]`: {schema.Definitions.Price, reflect.TypeFor[Price]()},
	} {
		list := regexp.MustCompile(`the fields are (.*)\)`).FindStringSubmatch(errorOf(Parse([]byte(file))).Error())[1]
		fields := slices.Sorted(strings.SplitSeq(list, ", "))
		Equal(t, "the schema's fields", fmt.Sprint(slices.Sorted(maps.Keys(c.described.Properties))), fmt.Sprint(fields))
		Equal(t, "the struct's", c.declared.NumField(), len(fields))
		for _, field := range fields {
			WantText(t, string(sample), `"`+field+`":`)
		}
	}
}
