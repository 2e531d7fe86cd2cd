//go:build !invariants

package runtime

func (*Runtime) checkInvariants() {}
