/*
 * values.c
 *	  Rules for values.  Pure functions.
 *
 * The server believes every length that it finds in a tuple.  What passes
 * here can be handed to it: each value lies inside its tuple, and the offsets
 * of arrays and jsonb lie inside their value.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/toast_compression.h"
#include "access/tupmacs.h"
#include "catalog/pg_type_d.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/jsonb.h"

#include "compat.h"
#include "page/values.h"

/* Deeper jsonb is taken on trust, to spare the stack. */
#define MAX_JSONB_DEPTH 100

/* In a numeric's first word: no second word of header follows. */
#define NUMERIC_HAS_SHORT_HEADER 0x8000

/* In pglz, a repeat of the second length has a further byte to add to it. */
#define PGLZ_SHORTEST_REPEAT 3
#define PGLZ_EXTENDED_REPEAT 18

static const char *const overrun = "reaches beyond the end of its tuple";

/* A value with a one-byte header is not aligned. */
static uint32
word_at(const char *data, size_t offset)
{
	uint32 word;

	memcpy(&word, data + offset, sizeof(word));
	return word;
}

static bool
numeric_fits(const char *data, size_t length)
{
	uint16 header;

	if (length < sizeof(header) || length % sizeof(header) != 0)
		return false;
	memcpy(&header, data, sizeof(header));
	return (header & NUMERIC_HAS_SHORT_HEADER) || length > sizeof(header);
}

/* The size of a plain value inside another, or 0 if it does not fit. */
static size_t
inner_size(const char *data, size_t room)
{
	varattrib_4b header;

	if (room > 0 && VARATT_IS_1B(data))
		return !VARATT_IS_1B_E(data) && VARSIZE_1B(data) <= room
				   ? VARSIZE_1B(data)
				   : 0;
	if (room < VARHDRSZ)
		return 0;
	memcpy(&header, data, VARHDRSZ);
	return VARSIZE_4B(&header) >= VARHDRSZ && VARSIZE_4B(&header) <= room
			   ? VARSIZE_4B(&header)
			   : 0;
}

static bool
inner_numeric_fits(const char *data, size_t room)
{
	size_t size = inner_size(data, room);
	size_t header = size > 0 && VARATT_IS_1B(data) ? VARHDRSZ_SHORT : VARHDRSZ;

	return size > 0 && numeric_fits(data + header, size - header);
}

static bool
jsonb_fits(const char *data, size_t length, int depth)
{
	uint32 header = length >= sizeof(uint32) ? word_at(data, 0) : 0;
	size_t entries =
		(size_t) (header & JB_CMASK) * (header & JB_FOBJECT ? 2 : 1);
	size_t base = sizeof(uint32) + entries * sizeof(JEntry);
	size_t start = 0;

	if (!(header & JB_FOBJECT) == !(header & JB_FARRAY) || base > length)
		return false;
	for (size_t i = 0; i < entries; i++)
	{
		JEntry entry = word_at(data, sizeof(uint32) + i * sizeof(JEntry));
		size_t end = JBE_OFFLENFLD(entry) + (JBE_HAS_OFF(entry) ? 0 : start);
		size_t aligned = Min(INTALIGN(start), end);
		const char *child;

		if (end < start || end > length - base ||
			(entry & JENTRY_TYPEMASK) > JENTRY_ISCONTAINER)
			return false;
		child = data + base + aligned;
		if (JBE_ISNUMERIC(entry) && !inner_numeric_fits(child, end - aligned))
			return false;
		if (JBE_ISCONTAINER(entry) && depth < MAX_JSONB_DEPTH &&
			!jsonb_fits(child, end - aligned, depth + 1))
			return false;
		start = end;
	}
	return true;
}

/* Functions in C often make an array of one of these for another. */
static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

/* Offsets count from the four-byte header that the server would give it. */
static bool
array_fits(const BgvShape *shape, const char *data, size_t length)
{
	size_t size = length + VARHDRSZ;
	uint64 count = 1;
	uint32 dimensions;
	size_t bitmap;
	size_t offset;
	bool has_nulls;
	Oid type;

	if (size < sizeof(ArrayType))
		return false;
	dimensions = word_at(data, offsetof(ArrayType, ndim) - VARHDRSZ);
	offset = word_at(data, offsetof(ArrayType, dataoffset) - VARHDRSZ);
	bitmap = sizeof(ArrayType) + 2 * sizeof(int) * dimensions;
	has_nulls = offset != 0;
	if (dimensions == 0)
		return true;
	type = word_at(data, offsetof(ArrayType, elemtype) - VARHDRSZ);
	if (type != shape->element_type &&
		!(is_text(type) && is_text(shape->element_type)))
		return false;
	if (dimensions > MAXDIM || bitmap > size)
		return false;
	for (size_t i = 0; i < dimensions; i++)
	{
		count *= word_at(data, sizeof(ArrayType) - VARHDRSZ + i * sizeof(int));
		if (count > PG_INT32_MAX)
			return false;
	}
	if (has_nulls && (offset > size || offset < bitmap + (count + 7) / 8))
		return false;
	if (!has_nulls)
		offset = MAXALIGN(bitmap);
	if (!has_nulls && shape->element_length > 0 && count > 0)
		return offset +
				   (count - 1) * TYPEALIGN(shape->element_alignment,
										   shape->element_length) +
				   shape->element_length <=
			   size;
	for (size_t i = 0; i < count; i++)
	{
		size_t element = shape->element_length;

		if (has_nulls && !(data[bitmap - VARHDRSZ + i / 8] & (1 << i % 8)))
			continue;
		offset = TYPEALIGN(shape->element_alignment, offset);
		if (offset >= size)
			return false;
		if (shape->element_length < 0)
			element = inner_size(data + offset - VARHDRSZ, size - offset);
		if (element == 0 || element > size - offset)
			return false;
		offset += element;
	}
	return true;
}

/* "data" is what follows the header of a value that is not compressed. */
const char *
bgv_content_fault(const BgvShape *shape, const char *data, size_t length)
{
	switch (shape->content)
	{
		case BGV_CONTENT_ARRAY:
			return array_fits(shape, data, length) ? NULL : "is no valid array";
		case BGV_CONTENT_JSONB:
			return jsonb_fits(data, length, 0) ? NULL : "is no valid jsonb";
		case BGV_CONTENT_NUMERIC:
			return numeric_fits(data, length) ? NULL : "is no valid numeric";
		default:
			return NULL;
	}
}

/*
 * Would pglz make exactly this many bytes of it?  Following the stream without
 * making them is several times as fast.  A control byte tells which of the next
 * eight items are plain bytes, and which repeat earlier ones.
 */
bool
bgv_pglz_is_whole(const uint8 *data, size_t length, size_t plain_size)
{
	size_t made = 0;
	size_t at = 0;

	while (at < length)
	{
		/* The added bit ends the group. */
		uint32 control = data[at++] | 1 << BITS_PER_BYTE;

		for (;;)
		{
			int plain = pg_rightmost_one_pos32(control);
			size_t distance;
			size_t repeated;

			made += Min((size_t) plain, length - at);
			at += Min((size_t) plain, length - at);
			control >>= plain + 1;
			if (control == 0 || at == length)
				break;
			if (length - at < 2)
				return false;
			repeated = (data[at] & 0x0F) + PGLZ_SHORTEST_REPEAT;
			distance = (data[at] & 0xF0) << 4 | data[at + 1];
			at += 2;
			if (distance == 0 || distance > made ||
				(repeated == PGLZ_EXTENDED_REPEAT && at == length))
				return false;
			made +=
				repeated + (repeated == PGLZ_EXTENDED_REPEAT ? data[at++] : 0);
		}

		/* The server takes nothing after the last byte, not even a control. */
		if (made >= plain_size)
			break;
	}
	return made == plain_size && at == length;
}

static const char *
pointer_fault(const char *value, size_t room)
{
	struct varatt_external pointer;

	if (room < VARHDRSZ_EXTERNAL + sizeof(pointer))
		return overrun;
	if (VARTAG_1B_E(value) != VARTAG_ONDISK)
		return "is a TOAST pointer of a kind that is never stored";
	memcpy(&pointer, value + VARHDRSZ_EXTERNAL, sizeof(pointer));
	if (pointer.va_rawsize < (int32) VARHDRSZ ||
		(size_t) pointer.va_rawsize > MaxAllocSize ||
		VARATT_EXTERNAL_GET_EXTSIZE(pointer) > pointer.va_rawsize - VARHDRSZ)
		return "is a TOAST pointer with impossible sizes";
	if (VARATT_EXTERNAL_IS_COMPRESSED(pointer) &&
		VARATT_EXTERNAL_GET_COMPRESS_METHOD(pointer) >=
			TOAST_INVALID_COMPRESSION_ID)
		return "is a TOAST pointer with an unknown compression method";
	return NULL;
}

static const char *
varlena_fault(const BgvShape *shape, const char *value, size_t room,
			  size_t *size, bool *packed)
{
	size_t header = VARATT_IS_1B(value) ? VARHDRSZ_SHORT : VARHDRSZ;

	if (VARATT_IS_1B_E(value))
	{
		*packed = true;
		*size = VARHDRSZ_EXTERNAL + sizeof(struct varatt_external);
		return pointer_fault(value, room);
	}
	*size = inner_size(value, room);
	if (*size == 0)
		return "has an impossible length";
	if (header == VARHDRSZ && VARATT_IS_4B_C(value))
	{
		*packed = true;
		return *size > VARHDRSZ_COMPRESSED ? NULL : "has an impossible length";
	}
	return shape->content == BGV_CONTENT_OPAQUE
			   ? NULL
			   : bgv_content_fault(shape, value + header, *size - header);
}

/*
 * Says what is wrong with the value at result->count, or returns NULL.  "data"
 * is aligned, and "present" is the null bitmap, if there is one.
 */
const char *
bgv_split_values(const BgvShape *shapes, int count, const bits8 *present,
				 const char *data, size_t length, BgvValues *result)
{
	size_t offset = 0;

	result->any_packed = false;
	result->padding = 0;
	for (int i = 0; i < count; i++)
	{
		const BgvShape *shape = &shapes[i];
		const char *fault = NULL;
		size_t size = shape->length;

		result->nulls[i] = present != NULL && att_isnull(i, present);
		result->values[i] = 0;
		if (result->nulls[i])
			continue;

		/* Padding is zero, and a one-byte header never is. */
		if (shape->length != -1 || offset >= length ||
			!VARATT_IS_1B(data + offset))
		{
			for (; (offset & (shape->alignment - 1)) != 0 && offset < length;
				 offset++)
				result->padding |= data[offset];
		}
		if (offset >= length)
			fault = overrun;
		else if (shape->length == -1)
			fault = varlena_fault(shape, data + offset, length - offset, &size,
								  &result->any_packed);
		else if (shape->length == -2)
			size = strnlen(data + offset, length - offset) + 1;
		if (fault != NULL || size > length - offset)
		{
			result->count = i;
			return fault != NULL ? fault : overrun;
		}
		result->values[i] =
			fetch_att(data + offset, shape->by_value, shape->length);
		offset += size;
	}
	result->count = count;
	result->end = offset;
	return NULL;
}
