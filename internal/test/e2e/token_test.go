//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var nginxProgram program = func() (string, error) {
	if path, err := exec.LookPath("nginx"); err == nil {
		return path, nil
	}
	return exec.LookPath("/usr/sbin/nginx")
}

const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log access.log;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	server {
		listen %s;
		location / { proxy_pass %[2]s; }
		location /ops/ { proxy_pass %[2]s/debug/fermata/; }
	}
}
`

// as returns the program run by another user, which only root may ask.
func (p program) as(t *testing.T, user int) program {
	path, err := p()
	require.NoError(t, err)
	dir := sharedDir(t)
	binary, script := filepath.Join(dir, "binary"), filepath.Join(dir, filepath.Base(path))
	require.NoError(t, os.WriteFile(binary, []byte(readFile(t, path)), 0o755))
	text := fmt.Sprintf("#!/bin/sh\nexec setpriv --reuid=%d --regid=%[1]d --clear-groups %q \"$@\"\n", user, binary)
	require.NoError(t, os.WriteFile(script, []byte(text), 0o755))
	return func() (string, error) { return script, nil }
}

// sharedDir returns a temporary directory that every user may write, as /tmp is.
func sharedDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "fermata-shared")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, os.ModeSticky|0o777))
	return dir
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// startNginx passes everything to upstream, and /ops/ to its live page.
func startNginx(t *testing.T, nginx program, upstream string) (url, accessLog string) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux can the command tell whose a proxy is")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	dir := sharedDir(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, free.Addr(), upstream), 0o644))
	proc := nginx.start(t, nil, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	await(t, "nginx to listen", func() bool {
		require.True(t, proc.running(), "nginx exited")
		_, err := os.Stat(filepath.Join(dir, "nginx.pid")) // which it writes once it listens
		return err == nil
	})
	return "http://" + free.Addr().String(), filepath.Join(dir, "access.log")
}

func ourToken(t *testing.T) string {
	return strings.TrimSpace(readFile(t, filepath.Join(binaries, fmt.Sprint("fermata-", os.Geteuid()), "token")))
}

func linkTo(t *testing.T, page string) string {
	return strings.TrimSpace(fermataProgram.run(t, nil, "open", "--print", page))
}

func TestBehindNginxOnlyTheTokenAdmits(t *testing.T) {
	l := startLedger(t, nil)
	proxy, accessLog := startNginx(t, nginxProgram, l.url)
	secret := ourToken(t)
	send := func(method, url, body, authorization string) (int, string) {
		r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
		require.NoError(t, err)
		r.Header.Set("Authorization", authorization)
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(answer)
	}
	for _, page := range []string{l.url + "/debug/fermata/", proxy + "/debug/fermata/", proxy + "/ops/"} {
		for _, name := range []string{"", "recording", "report", "status", "settings"} {
			code, refusal := send("GET", page+name, "", "")
			require.Equal(t, http.StatusUnauthorized, code, page+name)
			code, answer := send("GET", page+name, "", "Bearer "+secret)
			assert.Equal(t, http.StatusOK, code, page+name)
			assert.NotContains(t, refusal+answer, secret)
		}
		code, _ := send("POST", page+"settings", "*:off", "")
		assert.Equal(t, http.StatusUnauthorized, code, page)
		assert.NotContains(t, fermataProgram.run(t, nil, "settings", page), "*:off")
		assert.Contains(t, fermataProgram.run(t, nil, "settings", "--for", "1h", page, "default"), "# until")
		assert.NotContains(t, fermataProgram.run(t, nil, "print", "--json", page), secret)
	}
	l.stop(t, syscall.SIGTERM)
	assert.Contains(t, readFile(t, accessLog), "POST /ops/settings")
	assert.NotContains(t, readFile(t, accessLog)+l.stdout.String()+l.stderr.String(), secret)
}

func TestUsersOfOneMachine(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can start programs as other users")
	}
	const owner, stranger = 60001, 60002
	dir := sharedDir(t)
	env := []string{"FERMATA_TOKEN_DIR=" + dir}
	service := ledgerProgram.as(t, owner).start(t, env, "-addr", "127.0.0.1:0", "-data", sharedDir(t))
	await(t, "the ledger to listen", func() bool {
		require.True(t, service.running(), "the ledger exited")
		return listening.MatchString(service.stdout.String())
	})
	direct := listening.FindStringSubmatch(service.stdout.String())[1]
	rootsProxy, _ := startNginx(t, nginxProgram, direct)
	strangersProxy, _ := startNginx(t, nginxProgram.as(t, stranger), direct)
	refusal := func(command program, args ...string) string {
		proc := command.start(t, env, args...)
		require.Error(t, proc.wait(t))
		return proc.stderr.String()
	}
	withToken := []string{"FERMATA_TOKEN=" + readFile(t, filepath.Join(dir, fmt.Sprint("fermata-", owner), "token"))}

	for _, command := range []program{fermataProgram, fermataProgram.as(t, owner)} {
		assert.Contains(t, refusal(command, "settings", strangersProxy+"/ops/", "*:off"), "if you trust that listener")
		assert.Contains(t, refusal(command, "open", "--print", strangersProxy+"/ops/"), "if you trust that listener")
		assert.Equal(t, "default\n", command.run(t, env, "settings", direct+"/debug/fermata/"))
		assert.Equal(t, "default\n", command.run(t, env, "settings", rootsProxy+"/ops/"))
		assert.Equal(t, "default\n", command.run(t, withToken, "settings", strangersProxy+"/ops/"))
	}
	assert.Contains(t, refusal(fermataProgram.as(t, stranger), "settings", direct+"/debug/fermata/"), "permission denied; run this")
}

func TestABrowserBehindNginx(t *testing.T) {
	l := startLedger(t, nil)
	l.checkpoint(t)
	proxy, accessLog := startNginx(t, nginxProgram, l.url)
	link := strings.Replace(linkTo(t, proxy+"/ops/"), "127.0.0.1", proxyName, 1)
	page, ticket, _ := strings.Cut(link, "#ticket=")

	// The browser logs each refusal, and that a download over plain HTTP is not secure.
	b := newTab(t, page, "401 (Unauthorized)", "insecure connection")
	assert.Equal(t, "This page needs the service's token. To get in, run: fermata open "+page, b.load(chromedp.Navigate(page)))
	assert.Equal(t, 1, b.count("#live[hidden]"))

	evaluate[string](b, fmt.Sprintf("location.href = %q", link)) // as if pasted into that tab
	await(t, "the page to ask for the report", func() bool { return strings.Contains(readFile(t, accessLog), "GET /ops/report") })
	assert.Empty(t, b.load(chromedp.Reload()))
	b.awaitText("#recent", "checkpoint")
	assert.Equal(t, page, evaluate[string](b, "location.href"))
	assert.Empty(t, evaluate[string](b, "document.cookie"))

	b.do(chromedp.SendKeys(css("#settings"), kb.End+", task.*:off"), chromedp.SendKeys(css("#until"), "1h"+kb.Enter))
	b.awaitText("#changed", "# until")

	downloads := t.TempDir()
	_, err := chromedp.Call(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: downloads})
	require.NoError(t, err)
	b.do(chromedp.Click(css("#download")))
	saved := filepath.Join(downloads, "recording.fermata")
	await(t, "the download", func() bool {
		info, err := os.Stat(saved)
		return err == nil && info.Size() > 0
	})
	assert.Contains(t, fermataProgram.run(t, nil, "pauses", saved), "checkpoint")

	second := newTab(t, page, "401 (Unauthorized)")
	assert.Contains(t, second.load(chromedp.Navigate(link)), "This link has been used")
	assert.NotContains(t, readFile(t, accessLog), ticket)
	assert.NotContains(t, readFile(t, accessLog)+link, ourToken(t))
}
