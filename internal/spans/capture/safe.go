package capture

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/fermata-go/fermata/internal/event/catalog"
)

// safeKeys are the attributes that a recording holds by default. OpenTelemetry's conventions give each
// of them few values, which the program chooses and its users do not. docs/requests.md lists them.
var safeKeys = []attribute.Key{
	"http.request.method", "http.method", catalog.RouteKey, "url.template", "http.response.status_code", "http.status_code",
	"rpc.system.name", "rpc.system", "rpc.service", "rpc.method", "rpc.response.status_code", "rpc.grpc.status_code",
	"db.system.name", "db.system", "db.operation.name", "db.operation", "db.collection.name", "db.sql.table",
	"messaging.system", "messaging.operation.name", "messaging.operation.type", "error.type",
}

// safeResourceKeys are the same for the resource, which can hold the command line too.
var safeResourceKeys = []attribute.Key{
	"service.name", "service.namespace", "service.version", "service.instance.id", "deployment.environment.name", "deployment.environment",
	"host.name", "container.name", "k8s.cluster.name", "k8s.namespace.name", "k8s.deployment.name", "k8s.pod.name", "k8s.node.name",
	"cloud.provider", "cloud.region", "cloud.availability_zone", "telemetry.sdk.name", "telemetry.sdk.language", "telemetry.sdk.version",
}

// A safeSet is the keys that are recorded. Each span asks it about each attribute, so the keys are
// by length: most questions then compare no string.
type safeSet struct {
	byLength [64][]attribute.Key
	added    []attribute.Key
}

func newSafeSet(added []attribute.Key) safeSet {
	s := safeSet{added: added}
	for _, key := range slices.Concat(safeKeys, added) {
		s.byLength[len(key)%len(s.byLength)] = append(s.byLength[len(key)%len(s.byLength)], key)
	}
	return s
}

func (s *safeSet) has(key attribute.Key) bool {
	return slices.Contains(s.byLength[len(key)%len(s.byLength)], key)
}

// Resource returns the safe attributes of the host's resource.
func (p *Provider) Resource() map[string]string {
	attributes := map[string]string{}
	for _, a := range resourceOf(p.currentHost().provider).Attributes() {
		if slices.Contains(safeResourceKeys, a.Key) || slices.Contains(p.safe.added, a.Key) {
			attributes[string(a.Key)] = a.Value.Emit() //nolint:staticcheck // what replaces it is newer than the oldest OpenTelemetry that is supported
		}
	}
	return attributes
}
