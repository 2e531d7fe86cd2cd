package gotrace

// The bytes that begin a generation's tables, and their entries.
const (
	stacksBatch = 2
	stackEntry  = 3
	textsBatch  = 4
	textEntry   = 5
)

// RewriteTexts replaces each of a generation's texts that is not the name of a function or a file. Those
// are the names of tasks and regions, what was logged, and the runtime's own words. It works in place, so
// a replacement is cut or padded with spaces to the same length.
func RewriteTexts(data []byte, rewrite func(string) string) {
	inStacks := map[uint64]bool{}
	eachTable(data, stacksBatch, stackEntry, func(entry []byte) (rest []byte) {
		var id, frames, address, function, file, line uint64
		rest, ok := numbers(entry, &id, &frames)
		for ; ok && frames > 0; frames-- {
			rest, ok = numbers(rest, &address, &function, &file, &line)
			inStacks[function], inStacks[file] = true, true
		}
		return rest
	})
	eachTable(data, textsBatch, textEntry, func(entry []byte) []byte {
		var id, length uint64
		rest, ok := numbers(entry, &id, &length)
		if !ok || length > uint64(len(rest)) {
			return nil
		}
		if text := rest[:length]; !inStacks[id] {
			for i := copy(text, rewrite(string(text))); i < len(text); i++ {
				text[i] = ' '
			}
		}
		return rest[length:]
	})
}

// eachTable calls read with each entry of the batches of one kind. read returns what follows the entry.
func eachTable(data []byte, batchKind, entryKind byte, read func(entry []byte) (rest []byte)) {
	for len(data) > 1 && (data[0] == eventBatch || data[0] == experimentalBatch) {
		header := data[1:]
		if data[0] == experimentalBatch {
			header = data[2:]
		}
		var generation, thread, ticks, size uint64
		rest, ok := numbers(header, &generation, &thread, &ticks, &size)
		if !ok || size > uint64(len(rest)) {
			return
		}
		if body := rest[:size]; data[0] == eventBatch && size > 0 && body[0] == batchKind {
			for body = body[1:]; len(body) > 0 && body[0] == entryKind; {
				body = read(body[1:])
			}
		}
		data = rest[size:]
	}
}
