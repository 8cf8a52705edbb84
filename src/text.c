/*
 * text.c
 *	  Encoding of names and notes.  Used by every process.
 *
 * A name is read in one database and shown in another, or in an alert.  Shared
 * memory therefore holds UTF-8, except for bytes of unknown encoding, which
 * stay as they are until they are shown.  No conversion here fails: a name
 * must never keep damage from being reported.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "text.h"

void
bgv_text_copy(char *target, size_t size, const char *text)
{
	size_t length = strlen(text);

	if (length >= size)
		length =
			pg_encoding_mbcliplen(PG_UTF8, text, (int) size, (int) size - 1);
	memcpy(target, text, length);
	target[length] = '\0';
}

void
bgv_text_print(char *target, size_t size, const char *format, ...)
{
	char whole[1024];
	va_list arguments;

	Assert(size < sizeof(whole));
	va_start(arguments, format);
	vsnprintf(whole, sizeof(whole), format, arguments);
	va_end(arguments);
	bgv_text_copy(target, size, whole);
}

/* Converts text, with "?" for each character that the target cannot hold. */
static const char *
convert(const char *text, int from, int to)
{
	int left = (int) strlen(text);
	Oid converter;
	char *result;
	char *end;

	if (from == to || from == PG_SQL_ASCII || to == PG_SQL_ASCII)
		return text;
	converter = FindDefaultConversionProc(from, to);
	end = result = palloc0((size_t) left * MAX_CONVERSION_GROWTH + 1);
	while (left > 0)
	{
		int done = 0;

		if (OidIsValid(converter))
			done = pg_do_encoding_conversion_buf(
				converter, from, to, (unsigned char *) text, left,
				(unsigned char *) end, left * MAX_CONVERSION_GROWTH + 1, true);
		end += strlen(end);
		if (done < left)
		{
			*end++ = IS_HIGHBIT_SET(text[done]) ? '?' : text[done];
			done += pg_encoding_mblen_bounded(from, text + done);
		}
		text += done;
		left -= done;
	}
	return result;
}

/* Needs a transaction. */
const char *
bgv_text_from_database(const char *text)
{
	return convert(text, GetDatabaseEncoding(), PG_UTF8);
}

/* Needs a transaction. */
const char *
bgv_text_to_database(const char *text)
{
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return text;
	return convert(bgv_text_to_utf8(text), PG_UTF8, GetDatabaseEncoding());
}

/* Puts "?" for each byte that is not part of a UTF-8 character. */
const char *
bgv_text_to_utf8(const char *text)
{
	int length = (int) strlen(text);
	int valid = pg_encoding_verifymbstr(PG_UTF8, text, length);
	char *result;

	if (valid == length)
		return text;
	result = pstrdup(text);
	while (valid < length)
	{
		result[valid] = '?';
		valid +=
			pg_encoding_verifymbstr(PG_UTF8, result + valid, length - valid);
	}
	return result;
}
