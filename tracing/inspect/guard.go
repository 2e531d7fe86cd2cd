package inspect

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A proxy on this machine makes anyone's request come from loopback, and says so in one of these.
var forwardingHeaders = []string{"Forwarded", "Via", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "Cf-Connecting-Ip", "X-Envoy-External-Address"}

var crossOrigin http.CrossOriginProtection

// refusal returns why r is not served, or "". A link from another site may open the page, but no more.
func (h *handler) refusal(r *http.Request, forData bool) string {
	if why := notLocal(r); why != "" && (h.authorized == nil || !h.authorized(r)) {
		if h.authorized != nil {
			return "not authorized, and " + why
		}
		return "this page serves only its own machine, and " + why + "; see inspect.WithAuthorization"
	}
	site := r.Header.Get("Sec-Fetch-Site")
	if crossOrigin.Check(r) != nil || forData && (site == "cross-site" || site == "same-site") {
		return "the request comes from another origin's page"
	}
	return ""
}

func notLocal(r *http.Request) (why string) {
	if from, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !from.Addr().IsLoopback() {
		return "the request is not from a loopback address"
	}
	// Another name may be one that a web page has pointed at this machine.
	host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
	if address, err := netip.ParseAddr(host); !strings.EqualFold(host, "localhost") && (err != nil || !address.IsLoopback()) {
		return "the request's Host is not localhost or a loopback address"
	}
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Forwarded-") || slices.Contains(forwardingHeaders, name) {
			return "the request was forwarded by a proxy"
		}
	}
	return ""
}
