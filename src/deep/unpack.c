/*
 * unpack.c
 *	  Decompresses values, and reads them from the TOAST table.  Runs in a step.
 *
 * The server's own way would lock the TOAST table, and pull it through shared
 * buffers.  Only a live row's values are certain to be there: the TOAST table
 * is vacuumed apart from its table, and often first.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/toast_compression.h"

#include "deep/search.h"
#include "deep/unpack.h"

/* Neither method can make more of one byte. */
#define LARGEST_RATIO 256

enum
{
	CHUNK_ID,
	CHUNK_SEQ,
	CHUNK_DATA,
	CHUNK_COLUMNS
};

/* Decompressing takes nothing but memory, so its error needs no abort. */
static struct varlena *
try_decompress(struct varlena *packed)
{
	MemoryContext callers_memory = CurrentMemoryContext;
	struct varlena *volatile plain = NULL;

	PG_TRY();
	{
		plain = detoast_attr(packed);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(callers_memory);
		if (geterrcode() != ERRCODE_DATA_CORRUPTED &&
			geterrcode() != ERRCODE_FEATURE_NOT_SUPPORTED)
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	return plain;
}

/* Replaces a compressed value by its contents.  Leaves any other as it is. */
const char *
bgv_decompress(const BgvShape *shape, Datum *value)
{
	struct varlena *packed = (struct varlena *) DatumGetPointer(*value);
	struct varlena *plain = NULL;
	size_t size;

	if (!VARATT_IS_COMPRESSED(packed))
		return NULL;
	size = VARDATA_COMPRESSED_GET_EXTSIZE(packed);
	if (size <= (size_t) VARSIZE(packed) * LARGEST_RATIO &&
		size <= BGV_LARGEST_UNPACKED &&
		VARDATA_COMPRESSED_GET_COMPRESS_METHOD(packed) <
			TOAST_INVALID_COMPRESSION_ID)
		plain = try_decompress(packed);
	if (plain == NULL || VARSIZE(plain) != size + VARHDRSZ)
		return "cannot be decompressed";
	*value = PointerGetDatum(plain);
	return bgv_content_fault(shape, VARDATA(plain), size);
}

/* A value that is too large to be put together is left without "bytes". */
void
bgv_toast_begin(BgvToastRead *read, Datum pointer, StringInfo bytes)
{
	*read = (BgvToastRead){0};
	VARATT_EXTERNAL_GET_POINTER(read->pointer, DatumGetPointer(pointer));
	if (read->pointer.va_rawsize <= BGV_LARGEST_UNPACKED)
		read->bytes = bytes;
}

/* The entry may be left over from a row that was pruned. */
static bool
find_chunk(BgvFile *toast, const BgvEntry *entry, const ItemPointerData *tid,
		   Datum *data)
{
	static const BgvShape shapes[CHUNK_COLUMNS] = {
		{sizeof(Oid), ALIGNOF_INT, true},
		{sizeof(int32), ALIGNOF_INT, true},
		{-1, ALIGNOF_INT, false}};
	const char *page =
		bgv_file_read(toast, ItemPointerGetBlockNumberNoCheck(tid));
	Datum values[CHUNK_COLUMNS];
	bool nulls[CHUNK_COLUMNS];
	BgvValues chunk = {values, nulls};
	HeapTupleHeader row;

	if (page == NULL || !bgv_is_chain_root(page, tid->ip_posid) ||
		!ItemIdIsNormal(bgv_item_at(page, tid->ip_posid)))
		return false;
	row = bgv_row_at(page, tid->ip_posid);
	if (HeapTupleHeaderXminInvalid(row) ||
		!TransactionIdIsValid(HeapTupleHeaderGetXmin(row)) ||
		HeapTupleHeaderGetNatts(row) != CHUNK_COLUMNS ||
		bgv_row_values_fault(page, tid->ip_posid, shapes, CHUNK_COLUMNS,
							 &chunk) != NULL)
		return false;
	*data = values[CHUNK_DATA];
	return !nulls[CHUNK_ID] && !nulls[CHUNK_SEQ] && !nulls[CHUNK_DATA] &&
		   !chunk.any_packed && values[CHUNK_ID] == entry->values[CHUNK_ID] &&
		   values[CHUNK_SEQ] == entry->values[CHUNK_SEQ];
}

static const char *
take_chunk(BgvToastRead *read, int32 number, Datum data)
{
	int64 start = (int64) read->next_chunk * TOAST_MAX_CHUNK_SIZE;
	int64 left = VARATT_EXTERNAL_GET_EXTSIZE(read->pointer) - start;
	int size = (int) VARSIZE_ANY_EXHDR(DatumGetPointer(data));

	if (number > read->next_chunk && left > 0)
		return psprintf("lacks chunk %d in the TOAST table", read->next_chunk);
	if (number != read->next_chunk || left <= 0)
		return psprintf("has a surplus chunk %d in the TOAST table", number);
	if (size != Min(left, (int64) TOAST_MAX_CHUNK_SIZE))
		return psprintf("has a chunk %d of the wrong size in the TOAST table",
						number);
	if (read->bytes != NULL)
	{
		read->bytes->len = 0;
		enlargeStringInfo(read->bytes, VARHDRSZ + read->pointer.va_rawsize);
		memcpy(read->bytes->data + VARHDRSZ + start,
			   VARDATA_ANY(DatumGetPointer(data)), size);
	}
	read->next_chunk++;
	return NULL;
}

/* Reads on, for at most this many chunks.  Says what is wrong with the value.
 */
const char *
bgv_toast_read(BgvCheck *check, BgvToastRead *read, int chunks)
{
	BgvIndex *index = check->table->toast_index;
	int64 end = (int64) read->next_chunk + chunks;
	BgvEntry entry = {.columns = 2,
					  .values = {ObjectIdGetDatum(read->pointer.va_valueid),
								 Int32GetDatum(read->next_chunk)}};
	BgvCursor cursor;

	if (index == NULL || index->subject.file.layout != BGV_LAYOUT_BTREE ||
		index->shape.columns != entry.columns)
		return "points at a TOAST table, but there is none with an index";
	bgv_btree_seek(check, index, &entry, &cursor);
	while (bgv_btree_next(&cursor, &entry) &&
		   DatumGetObjectId(entry.values[CHUNK_ID]) == read->pointer.va_valueid)
	{
		if (read->next_chunk >= end)
			return NULL;
		for (int i = 0; i < entry.tid_count; i++)
		{
			const char *fault;
			Datum data;

			if (find_chunk(&check->table->toast, &entry, &entry.tids[i],
						   &data) &&
				(fault =
					 take_chunk(read, DatumGetInt32(entry.values[CHUNK_SEQ]),
								data)) != NULL)
				return fault;
		}
	}
	read->is_whole = (int64) read->next_chunk * TOAST_MAX_CHUNK_SIZE >=
					 VARATT_EXTERNAL_GET_EXTSIZE(read->pointer);

	/* Any number of dead entries can follow the last chunk. */
	if (cursor.fault != NULL &&
		!(read->is_whole && cursor.fault == bgv_search_too_long))
		return psprintf("cannot be looked up in the TOAST table's index: %s",
						cursor.fault);
	return read->is_whole ? NULL
						  : psprintf("lacks chunk %d in the TOAST table",
									 read->next_chunk);
}

/* For a whole value that has been put together. */
const char *
bgv_toast_value(BgvToastRead *read, const BgvShape *shape, Datum *value)
{
	size_t size = VARATT_EXTERNAL_GET_EXTSIZE(read->pointer);

	*value = PointerGetDatum(read->bytes->data);
	if (!VARATT_EXTERNAL_IS_COMPRESSED(read->pointer))
	{
		SET_VARSIZE(read->bytes->data, size + VARHDRSZ);
		return bgv_content_fault(shape, VARDATA(read->bytes->data), size);
	}
	SET_VARSIZE_COMPRESSED(read->bytes->data, size + VARHDRSZ);
	if (size + VARHDRSZ <= VARHDRSZ_COMPRESSED)
		return "cannot be decompressed";
	return bgv_decompress(shape, value);
}

/* For a screen, which has no use for the contents. */
bool
bgv_toast_value_is_sound(BgvToastRead *read, const BgvShape *shape)
{
	size_t size = VARATT_EXTERNAL_GET_EXTSIZE(read->pointer) + VARHDRSZ;
	const char *packed = read->bytes->data;
	Datum value;

	if (shape->content == BGV_CONTENT_OPAQUE && size > VARHDRSZ_COMPRESSED &&
		VARATT_EXTERNAL_IS_COMPRESSED(read->pointer) &&
		VARDATA_COMPRESSED_GET_COMPRESS_METHOD(packed) ==
			TOAST_PGLZ_COMPRESSION_ID)
		return bgv_pglz_is_whole((const uint8 *) packed + VARHDRSZ_COMPRESSED,
								 size - VARHDRSZ_COMPRESSED,
								 VARDATA_COMPRESSED_GET_EXTSIZE(packed));
	return bgv_toast_value(read, shape, &value) == NULL;
}
