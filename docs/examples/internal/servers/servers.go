package servers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/laneres"
)

// Key is a made-up key.
var Key = "sk-" + strings.Repeat("q7Zk2Rw9", 5)

// Model writes a tiny model with random weights, and returns its path. A prompt
// costs it 20 tokens and one for each byte, and it never stops by itself.
func Model(t *testing.T, trainedWindow int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tiny.gguf")
	Check(t, exec.Command("go", "run", "example.com/laneres/docs/examples/tinymodel", "-o", path, "-ctx", strconv.Itoa(trainedWindow)).Run())
	return path
}

// A Llama is how to start a llama-server.
type Llama struct {
	Addr   string
	Window int
	Key    string // empty: none is needed
	Model  string // empty: the tiny one. Otherwise Start does not wait for it to load
	Flags  []string
}

// Start starts the server.
func (l Llama) Start(t *testing.T) *Process {
	t.Helper()
	p := Command(t, "llama-server", "--alias", "tiny", "--host", "127.0.0.1", "--port", port(l.Addr), "--offline", "--no-ui",
		"-c", strconv.Itoa(l.Window), "-np", "1", "-t", "1", "--cache-ram", "0")
	p.Args = append(p.Args, l.Flags...)
	ready := Listening(l.Addr)
	if l.Model == "" {
		l.Model, ready = Model(t, 32768), func() bool {
			resp, err := http.Get("http://" + l.Addr + "/health")
			return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
		}
	}
	if p.Args = append(p.Args, "-m", l.Model); l.Key != "" {
		p.Args = append(p.Args, "--api-key", l.Key)
	}
	return p.Launch(ready)
}

// Lane declares the server as it is: paid if it takes a key, else free and local.
func (l Llama) Lane(id laneres.ID, api string) laneres.Declaration {
	d := laneres.Declaration{ID: id, Cost: laneres.Free, Local: true, Window: l.Window, Reserve: 16,
		Meta: map[string]string{"api": api, "model": "tiny", "url": "http://" + l.Addr}}
	if l.Key != "" {
		d.Cost, d.Local, d.Credential = laneres.Paid, false, laneres.CredentialID(id+".key")
	}
	if api == "openai" {
		d.Meta["url"] += "/v1"
	}
	return d
}

// LanesFile writes a lanes file, and returns its path.
func LanesFile(t *testing.T, lanes ...laneres.Declaration) string {
	path := filepath.Join(t.TempDir(), "lanes.json")
	data, err := json.Marshal(lanes)
	Check(t, err)
	Check(t, os.WriteFile(path, data, 0o600))
	return path
}

// Ollama starts Ollama at addr, with the tiny model as "tiny".
func Ollama(t *testing.T, addr string, trainedWindow int) *Process {
	t.Helper()
	server, create := Command(t, "ollama", "serve"), Command(t, "ollama", "create", "tiny")
	server.Env = append(server.Env, "OLLAMA_HOST="+addr, "OLLAMA_NO_CLOUD=1")
	server.Launch(Listening(addr))
	create.Env = server.Env
	Check(t, os.WriteFile(filepath.Join(create.Dir, "Modelfile"), []byte("FROM "+Model(t, trainedWindow)+"\nPARAMETER num_thread 1\n"), 0o600))
	Check(t, create.Run())
	return server
}

// Valkey starts Valkey at addr, with nothing on disk.
func Valkey(t *testing.T, addr string) *Process {
	t.Helper()
	return Command(t, "valkey-server", "--bind", "127.0.0.1", "--port", port(addr), "--save", "").Launch(Listening(addr))
}

// Bus starts a session bus of its own, and returns its address. It can start no
// service, so a prompt for a password is dismissed.
func Bus(t *testing.T) string {
	t.Helper()
	bus := Command(t, "dbus-daemon", "--nofork", "--config-file=bus.conf")
	socket := filepath.Join(bus.Dir, "bus")
	Check(t, os.WriteFile(filepath.Join(bus.Dir, "bus.conf"), []byte(`<busconfig><type>session</type><listen>unix:path=`+socket+`</listen>
		<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`), 0o600))
	bus.Launch(func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	return "unix:path=" + socket
}

// Keyring starts an unlocked gnome-keyring on a bus.
func Keyring(t *testing.T, bus string) *Process {
	t.Helper()
	keyring := Command(t, "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	keyring.Env = append(keyring.Env, "DBUS_SESSION_BUS_ADDRESS="+bus, "XDG_RUNTIME_DIR="+keyring.Dir, "DBUS_SYSTEM_BUS_ADDRESS="+bus)
	keyring.Stdin = strings.NewReader("made-up password")
	return keyring.Launch(func() bool { return true })
}

// File writes a file with that mode, and returns it open for reading.
func File(t *testing.T, text string, mode os.FileMode) *os.File {
	path := filepath.Join(t.TempDir(), "file")
	Check(t, errors.Join(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)))
	file, err := os.Open(path)
	Check(t, err)
	t.Cleanup(func() { Check(t, file.Close()) })
	return file
}

// Serve starts a server for the length of the test, and returns its URL.
func Serve(t testing.TB, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

// Fetch sends a request, and returns the reply as its status and its body.
func Fetch(method, url, token, body string) string {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	text, err := io.ReadAll(resp.Body)
	if errors.Join(err, resp.Body.Close()) != nil {
		return "cut off"
	}
	return fmt.Sprint(resp.StatusCode, " ", string(text))
}

// ClearGoogleSettings removes what the Gemini SDK would read from the environment.
func ClearGoogleSettings(t *testing.T) {
	for _, name := range strings.Fields(`GOOGLE_API_KEY GEMINI_API_KEY GOOGLE_GENAI_USE_VERTEXAI GOOGLE_GENAI_USE_ENTERPRISE GOOGLE_CLOUD_PROJECT
		GOOGLE_CLOUD_LOCATION GOOGLE_CLOUD_REGION GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL`) {
		t.Setenv(name, "")
		Check(t, os.Unsetenv(name))
	}
}

// Proxy puts a handler in front of the server at addr, and returns its address.
func Proxy(t *testing.T, addr string, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) string {
	server := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", addr },
		Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(t.Output(), "", 0),
	}
	return strings.TrimPrefix(Serve(t, func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }), "http://")
}
