package secret_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

var exposureCases = []struct{ text, name string }{ // KEY stands for each key in turn
	{`{"apiKey": "KEY"}`, "apiKey"},
	{"{\"llm\":{\"access_token\" :\n  \"KEY\",\"n\":1}}", "access_token"},
	{`{"config": "{\"api_key\":\"KEY\"}"}`, "api_key"},
	{`{"api_keys": ["KEY"]}`, "api_keys"},
	{"llm:\n  api-key: KEY # mine\n", "api-key"},
	{"llm:\n  secret: >-\n    KEY\n", "secret"},
	{"secret:\n  api_key: KEY\n", "api_key"},
	{"token:\n  secret:\n    token: KEY\n", "token"},
	{"api_keys:\n- KEY\n", "api_keys"},
	{"[llm]\r\nauth.token = 'KEY'\r\n", "auth.token"},
	{"\uFEFFexport MISTRAL_KEY=KEY;\n", "MISTRAL_KEY"},
	{"EMPTY_TOKEN=\n# OLD_API_KEY_2=\"KEY\"\n", "OLD_API_KEY_2"},
	{"headers:\n  Authorization: Bearer KEY\n", "Authorization"},
	{"env:\n- name: LLM_TOKEN\n  value: KEY\n", "LLM_TOKEN"},
	{"command: serve --port 80 --api-key KEY\n", "api-key"},
	{"LLM_API_KEY_PROD=KEY", "LLM_API_KEY_PROD"},
	{"A=${LLM_TOKEN:-KEY}", "LLM_TOKEN"},
	{"LLM_TOKEN_2: KEY", "LLM_TOKEN_2"},
	{"name: my-service\ntoken: KEY", "token"},
	{`path: C:\Users\api_key=KEY`, "api_key"},
	{"llm --token=KEY", "token"},
	{"llm --token = KEY", "token"},
	{"ENV LLM_API_KEY KEY\n", "LLM_API_KEY"},
	{`set -gx LLM_TOKEN "KEY"`, "LLM_TOKEN"},
	{`Set("LLM_TOKEN", "KEY", "User")`, "LLM_TOKEN"},
	{`env["LLM_TOKEN"] = "KEY"`, "LLM_TOKEN"},
	{`x = env.LLM_TOKEN || 'KEY';`, "env.LLM_TOKEN"},
	{`api_key: Optional[str] = "KEY"`, "api_key"},
	{"var apiKey string = `KEY`", "apiKey"},
	{`apiKey := "KEY"`, "apiKey"},
	{`'api_key' => 'KEY',`, "api_key"},
	{`builder.apiKey("KEY").build()`, "builder.apiKey"},
	{`(setq llm-api-key "KEY")`, "llm-api-key"},
	{"\"args\": [\"--key\",\n \"KEY\"]", "key"},
	{"args:\n- --api-key\n- KEY\n", "api-key"},
	{"<llm><apiKey>KEY</apiKey></llm>", "apiKey"},
	{"<token>KEY</token>", "token"},
	{"<key>LLM_TOKEN</key>\n<string>KEY</string>", "LLM_TOKEN"},
	{`<add key="LlmApiKey" value="KEY"/>`, "LlmApiKey"},
	{`{"key": "api_key", "value": "KEY"}`, "api_key"},
	{"variable \"llm_token\" {\n  type = string\n  default = \"KEY\"\n}", "llm_token"},
	{"variable \"llm_token\" {\n  description = \"For the model\"\n  default = \"KEY\"\n}", "llm_token"},
	{"LLM_TOKEN:\n  description: For tests\n  value: KEY\n", "LLM_TOKEN"},
	{"header_name: api-key\nheader_value: KEY\n", "api-key"},
	{`string(name: 'LLM_TOKEN', defaultValue: 'KEY')`, "LLM_TOKEN"},
	{"<setting name=\"LlmApiKey\" serializeAs=\"String\">\n  <value>KEY</value>", "LlmApiKey"},
	{`(make-llm :key "KEY")`, "key"},
	{`<option value="--api-key &quot;KEY&quot;"/>`, "api-key"},
	{"url = https://ci:KEY@h.example/simple", "ci"},
	{"| LLM_API_KEY | KEY |", "LLM_API_KEY"},
	{"api_key,KEY\n", "api_key"},
	{"api-key:\n  - north=KEY\n", "api-key"},
	{"api_keys:\n  # mine\n  north: KEY\n", "north"},
	{`{"apiKeys": {"north": "KEY"}}`, "north"},
	{"[keys]\nnorth = \"KEY\"\n", "north"},
	{"tokens = (\n  'unset',\n  'KEY',\n)", "tokens"},
	{"https://x-access-token:KEY@h.example/repo", "x-access-token"},
	{`: "${LLM_TOKEN:=KEY}"`, "LLM_TOKEN"},
	{`var token = []byte("KEY")`, "token"},
	{`let api_key = String::from("KEY");`, "api_key"},
	{`static TOKEN: &'static str = "KEY";`, "TOKEN"},
	{`char token[64] = "KEY";`, "token"},
	{`string ApiKey { get; set; } = @"KEY";`, "ApiKey"},
	{`$apiKey = ConvertTo-SecureString "KEY"`, "apiKey"},
	{`api_key = env.get("X") or "KEY"`, "api_key"},
	{`api_key = ENV.fetch("X", "KEY")`, "api_key"},
	{`secret set LLM_TOKEN --body "KEY"`, "LLM_TOKEN"},
	{`<string name="llm_api_key" translatable="false">KEY</string>`, "llm_api_key"},
	{`<data a:name="x.API_KEY" a:value="KEY"/>`, "x.API_KEY"},
	{`<ApiKey><![CDATA[KEY]]></ApiKey>`, "ApiKey"},
	{"token: !!str KEY", "token"},
	{"**API key**: `KEY`", "key"},
	{"url = https://h.example/v1?key=KEY&alt=sse", "key"},
}

func TestFindPlaintextByName(t *testing.T) {
	for _, key := range []string{
		MadeUpKey("sk-proj-", 164), MadeUpKey("", 32), "0f3a9c1d7e5b2a8c4d6e0f1a3b5c7d9e", "3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24",
		MadeUpKey("Zm9v+Y/", 42) + "==", "qWeRtYuIoPaSdFgHjKlZxCvB",
	} {
		for _, c := range exposureCases {
			before := c.text[:strings.LastIndex(c.text, "KEY")]
			text := before + key + c.text[len(before)+len("KEY"):]
			want := []Exposure{{Source: "f", Name: c.name, Line: 1 + strings.Count(before, "\n"), Offset: len(before), Length: len(key)}}
			Equal(t, text, fmt.Sprintf("%#v", FindPlaintext("f", []byte(text))), fmt.Sprintf("%#v", want))
		}
	}
}

func TestFindPlaintextByShape(t *testing.T) {
	for _, key := range []string{
		MadeUpKey("sk-", 51), MadeUpKey("sk-ant-api03-", 108), MadeUpKey("AIza", 39), MadeUpKey("gsk_", 56), MadeUpKey("AQ.", 53), "hf_" + strings.Repeat("qZ", 17),
		"eyJhbGciOjF9." + MadeUpKey("eyJ", 40) + ".c2ln",
		MadeUpKey("eyJ", 20) + "." + MadeUpKey("eyJ", 40) + "." + MadeUpKey("", 43),
	} {
		text := fmt.Sprintf("model: %[1]s\nUse %[1]s.\n\nx=\"a\\n%[1]s\"\ny=${Y:-%[1]s}", key)
		var found []string
		for _, e := range FindPlaintext("f", []byte(text)) {
			Equal(t, "extent", text[e.Offset:e.Offset+e.Length], key)
			found = append(found, fmt.Sprint(e.Line, e.Name))
		}
		Equal(t, key, strings.Join(found, " "), "1model 2 4x 5Y")
	}
}

const ordinaryConfig = `
OPENAI_API_KEY=${OPENAI_API_KEY_2030_PRODUCTION}
ANTHROPIC_API_KEY=$SECRET0123456789ABC
HF_TOKEN=hf_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
GROQ_API_KEY=your-api-key-goes-here
OTHER_API_KEY=sk-your-key-here-0000
ZERO_API_KEY=00000000-0000-0000-0000-000000000000
EMPTY_API_KEY=
COMMIT=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
api_key: os.environ/AZURE_API_KEY_EU2
api_key: "<paste 0123456789abcdef0123>"
api_key: "{{ vault_0123456789abcdef }}"
api_key: not-needed
api_key: sk-1234
api_key: sk-proj-************************abcd
api_key: CHANGEME0123456789
api_key = loadFromTheSystemKeychain2()
api_key_env: OPENAI_API_KEY
secret: projects/123456789012/secrets/llm/versions/3
secret: arn:aws:secretsmanager:eu-west-1:123456789012:secret:llm-Ab3xYz
token: /run/secrets/0123456789abcdef
token: op://vault/0123456789abcdef/key
token:
  something0123456789: 1
max_tokens: 1000000000000
tokenizer: cl100k_base_0123456789
eos_token: "<|end_of_text_0123456789|>"
model_key: claude-3-5-sonnet-20241022
key: Meta-Llama-3.1-405B-Instruct-FP8
key: conversationHistory
cache_key: 9f86d081884c7d659a2feaa0c55ad015
next_page_token: CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA
public_key: MCowBQYDK2VwAyEAq7Zk2Rw9Xb4Tn6Lm
integrity: sha512-q7Zk2Rw9Xb4Tn6Lmq7Zk2Rw9Xb4Tn6Lm==
package: sk-learn-text-classifier-pipeline
setting: hf_hub_download_timeout_seconds
task-0123456789abcdef0123: 1
wheel: hf_xet-1.1.5-cp37-abi3-manylinux2014_x86_64.whl
existingSecret: postgresql15-auth
secretKey: postgresqlPassword
api_key = settings.hostedModelApiKey
LLM_API_KEY_ID=9f86d081884c7d659a2feaa0c55ad015
- name: COMMIT
  value: 9f86d081884c7d659a2feaa0c55ad015
- label: LLM_TOKEN
  value: 9f86d081884c7d659a2feaa0c55ad015
command: serve --no-token --id 9f86d081884c7d659a2feaa0c55ad015
- name: LLM_TOKEN
  id: 9f86d081884c7d659a2feaa0c55ad015
- name: LLM_TOKEN
  value: 1
  value: 9f86d081884c7d659a2feaa0c55ad015
token = q7Zk2Rw9Xb4Tn6Lm()
url: token://9f86d081884c7d659a2feaa0c55ad015
token: Bearer,9f86d081884c7d659a2feaa0c55ad015
tokens: [x 9f86d081884c7d659a2feaa0c55ad015]
header: eyJhbGciOiJub25lIn0q7Zk2Rw9Xb4Tn6Lm
the token 9f86d081884c7d659a2feaa0c55ad015
{key: testEd25519PrivateKey}, {token: RSAPrivateKeyPEMBytes}, {secret: config.oauth2.clientSecret256}
api_key = LLM_API_KEY_2030_PRODUCTION
api_key = vault.get("3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24")
connect(api_key=read("X"), build="9f86d081884c7d659a2feaa0c55ad015")
Set LLM_API_KEY for the project "3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24".
<field name="api_key" form="9f86d081884c7d659a2feaa0c55ad015"/>
<li key="3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24">
key: linux-x64-node20-9f86d081884c7d659a2feaa0c55ad015
conn.setReadSecret(TLSEncryptionLevelEarly); secrets[HTTPClientLevelHandshake] = nil
parseToken("18446744073709551615"), parseToken("1.7976931348623157e308")
model: hf_deepseekR1-distill-70b fw_llama4maverick-basic xai-grok4fastreasoning hf_Qwen3Coder480BA35BInstruct r8_sdxl1024turbo-fp16-v2
echo $LLM_TOKEN 9f86d081884c7d659a2feaa0c55ad015
ENV LLM_TOKEN COMMIT=9f86d081884c7d659a2feaa0c55ad015
LLM_TOKEN sha256:9f86d081884c7d659a2feaa0c55ad015
unset LLM_TOKEN
9f86d081884c7d659a2feaa0c55ad015
<key>9f86d081884c7d659a2feaa0c55ad015</key><apiKey></apiKey><id>9f86d081884c7d659a2feaa0c55ad015</id>
{"tokens": {"account_id": "3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24"}, "build": "9f86d081884c7d659a2feaa0c55ad015"}
{"keys": [{"kid": "9f86d081884c7d659a2feaa0c55ad015", "n": "q7Zk2Rw9Xb4Tn6Lmq7Zk2Rw9Xb4Tn6Lm"}]}
api_keys:
  north: unset
build: 9f86d081884c7d659a2feaa0c55ad015
{"js-tokens": {"integrity": "sha512-q7Zk2Rw9Xb4Tn6Lmq7Zk2Rw9Xb4Tn6Lm=="}}
LLM_TOKEN:
BUILD:
  value: 9f86d081884c7d659a2feaa0c55ad015
variable "llm_token" {
} default = "9f86d081884c7d659a2feaa0c55ad015"
public_keys:
  - MCowBQYDK2VwAyEAq7Zk2Rw9Xb4Tn6Lm
[keys]
[next]
build = "9f86d081884c7d659a2feaa0c55ad015"
`

func TestFindPlaintextReadsAWholeList(t *testing.T) {
	for text, want := range map[string]int{
		`{"api_keys": ["#", "#"], "id": "#"}`: 2, "API_KEYS=#,#,#": 3, "API_KEYS=#;#": 2, "api_keys:\n  - #\n  - #\nid: #": 2, "api_key=#,#": 1, "api_keys: # #": 1,
		"api_keys: # -": 1, "api_keys: # -#": 1, "api_keys: # x #": 1, "--token,#": 0, "id: LLM_TOKEN\nvalue: #": 0,
	} {
		Equal(t, text, len(FindPlaintext("f", []byte(strings.ReplaceAll(text, "#", MadeUpKey("", 32))))), want)
	}
}

// What separates a key from a word is a matter of degree. These pairs lie on
// either side of each line.
func TestWhereAKeyBeginsToLookLikeOne(t *testing.T) {
	for key, word := range map[string]string{
		"token=abcdefghij12":             "token=abcdefghij1",               // length under a name
		"key=abcdefghij0123456789":       "key=abcdefghij012345678",         // and under a weaker one
		"sk-abcdefghij012345":            "sk-abcdefghij01234.5",            // and after a prefix
		"token=ABCDEFGHIJKLMNOP":         "token=ABCDEFGHIJKLMNO",           // a run of letters
		"token=abcdefg123-abc":           "token=abcdef123-abcd",            // a run with digits
		"token=a1b-a1b-a1b-abc":          "token=a1b-a1b-a1-abcd",           // six flips
		"token=a1b-a1b-a1b-abc-abc-abcd": "token=a1b-a1b-a1b-abc-abc-abcde", // one in four
		"token=A1B-A1B-A1B-ABC":          "token=AbAb-AbAb-AbAb-Ab",         // capitals that begin words
		"token=1a1-1a1-1a1-111":          "token=111-111-111-111",           // digits before letters
		"token=abcdefghijklmnop":         "token=abcdefghijklmnOp",          // one word, or two
		"token=abcdefghijklmnoPq":        "token=abcdefghijklmnOpq",         // the longest word
		"token=AbcdEfghIjklMnopQrs":      "token=AbcdeFghijKlmnoPqrst",      // one capital in five
		"token=abcdefghij123-ab":         "token=abcdefghij12-abc",          // two digits
		"token=q7Zk2Rw9my3Xb4Tn6Lm":      "token=q7Zk2Rw9insert3Xb4Tn6Lm",   // a placeholder's word by chance
		"token=q7Zk2Rw9paste3Xb4Tn6Lm":   "token=a1b-a1b-abcdefgh~insert~123456789ab",
		"token=ABCDEFGHIJKLMNOP-ME":      "token=ABCDEFGHIJKLMNOP-MY",
		"token=q7Zk2Rw9insertz3Xb4Tn6Lm": "token=q7Zk2Rw9insert|3Xb4Tn6Lm",
		"token=Abc/q7Zk2Rw9Xb4Tn6Lm":     "token=abc/q7Zk2Rw9Xb4Tn6Lm", // base64, or a path
		"token=ab/q7Zk2Rw9Xb4Tn6Lm":      "token=/abc/q7Zk2Rw9Xb4Tn6Lm",
		"token=a+c/q7Zk2Rw9Xb4Tn6Lm":     "token=a-c/q7Zk2Rw9Xb4Tn6Lm",
	} {
		Equal(t, key, len(FindPlaintext("f", []byte(key))), 1)
		Equal(t, word, len(FindPlaintext("f", []byte(word))), 0)
	}
}

func TestAFileCutAnywhereGivesWholePlaces(t *testing.T) {
	text := "llm --token x\ntokens:\n- -" + MadeUpKey("", 16) + "\n- \\n"
	for end := range len(text) + 1 {
		for _, e := range FindPlaintext("f", []byte(text[:end])) {
			Equal(t, text[:end], text[e.Offset:e.Offset+e.Length], text[strings.Index(text, "-q"):min(end, len(text)-len("\n- \\n"))])
		}
	}
}

// Each of these takes minutes if a scan starts again from every name.
func TestScansAreLinear(t *testing.T) {
	for _, text := range []string{strings.Repeat("key=", 1<<19) + "(", strings.Repeat("token: ", 1<<18), strings.Repeat("tokens:\n ", 1<<18),
		strings.Repeat("x://a:b", 1<<18), strings.Repeat("x://a:b@", 1<<18),
		strings.Repeat("keys=[", 1<<18), strings.Repeat("api_key|", 1<<18), "keys=[" + strings.Repeat("[", 1<<21), "token=" + strings.Repeat("aaaaaaaaaaaaaa-", 1<<17)} {
		Equal(t, text[:16], len(FindPlaintext("f", []byte(text))), 0)
	}
}

func TestFindPlaintextPassesOverOrdinaryConfiguration(t *testing.T) {
	for _, e := range FindPlaintext("f", []byte(ordinaryConfig)) {
		t.Errorf("false alarm on %s", strings.Split(ordinaryConfig, "\n")[e.Line-1])
	}
}

func TestExposureSaysWhereAndWhatToDo(t *testing.T) {
	const advice = " a key of 40 characters in plain text; move it to the key store, then remove it here"
	Equal(t, "named", Exposure{Source: ".env", Name: "KEY", Line: 3, Length: 40}.String(), ".env:3: KEY holds"+advice)
	Equal(t, "nameless", Exposure{Source: "notes", Length: 40}.String(), "notes: there is"+advice)
}

func FuzzFindPlaintext(f *testing.F) {
	f.Add([]byte(ordinaryConfig))
	for _, c := range exposureCases {
		f.Add([]byte(strings.ReplaceAll(c.text, "KEY", MadeUpKey("sk-", 24))))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		end := 0
		for _, e := range FindPlaintext("f", content) {
			if e.Offset < end || e.Length < 12 || e.Offset+e.Length > len(content) || !OneLine(e.String()) {
				t.Fatalf("got %#v after offset %d", e, end)
			}
			end = e.Offset + e.Length
			Equal(t, "line", e.Line, 1+bytes.Count(content[:e.Offset], []byte("\n")))
			// Whatever is a key to the search is hidden by the masking.
			if key := string(content[e.Offset:end]); len(content) < 400 && strings.Count(string(content), key) == 1 {
				Equal(t, "in the name", strings.Contains(e.Name, key), false)
				Equal(t, "in a detail", strings.Contains(Ready(string(content)).String(), key), false)
			}
		}
	})
}

func BenchmarkFindPlaintext(b *testing.B) {
	for name, text := range map[string]string{
		"config":  "server:\n  host: api.internal.example\n  port: 8443\n  max_tokens: 4096\n  model: some-model-2030\n  api_key: ${LLM_KEY}\n",
		"secrets": ordinaryConfig, "keys": "API_KEY=" + MadeUpKey("sk-", 51) + "\n", "one-line": "token=",
	} {
		for _, size := range []int{4 << 10, 16 << 20} {
			content := []byte(strings.Repeat(text, size/len(text)))
			b.Run(fmt.Sprint(name, "/", size>>10, "KiB"), func(b *testing.B) {
				Repeat(b, len(content), func() { FindPlaintext("file", content) })
			})
		}
	}
}

func TestAKeyUnderAPlainNameMakesItsNeighboursSuspect(t *testing.T) {
	text := strings.NewReplacer("#", MadeUpKey("", 32), "@", MadeUpKey("sk-", 40)).Replace(`{"north": "@", "south": "#", "east": "#", "commit": "#", "west": "#"}`)
	var names []string
	for _, e := range FindPlaintext("f", []byte(text)) {
		names = append(names, e.Name)
	}
	Equal(t, "names", fmt.Sprint(names), "[north south east]")
}

// The guards against words and identifiers must cost almost no real key.
func TestRandomKeysAreFound(t *testing.T) {
	const lower = "abcdefghijklmnopqrstuvwxyz0123456789"
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		before, alphabet string
		length           int
	}{
		{"api_key=", lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ", 32}, {"api_key ", "0123456789abcdef", 32}, {"key=", lower, 40},
		{"fw_", lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ", 24}, {"AIza", lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_", 35},
	} {
		found := 0
		for range 5000 {
			text := []byte(c.before)
			for range c.length {
				text = append(text, c.alphabet[rng.IntN(len(c.alphabet))])
			}
			found += len(FindPlaintext("f", text))
		}
		if found < 4985 {
			t.Errorf("%s: found %d of 5000", c.before, found)
		}
	}
}

func TestAFileOfKeysTakesAFewTimesItsSize(t *testing.T) {
	content := []byte(strings.Repeat("LLM_API_KEY="+MadeUpKey("sk-", 40)+"\n", 100_000))
	used := Allocated(func() { Equal(t, "keys", len(FindPlaintext("f", content)), 100_000) })
	// About five, and one more under the race detector.
	if times := float64(used) / float64(len(content)); times >= 7 {
		t.Errorf("it allocated %.1f times the file's size", times)
	}
}
