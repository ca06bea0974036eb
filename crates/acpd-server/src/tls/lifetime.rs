//! When a certificate is to be renewed.

use yasna::{ASN1Result, BERReader, Tag};

/// After two thirds of its life, in milliseconds since 1970.
pub(super) fn renewal_ms(certificate: &[u8]) -> ASN1Result<u64> {
    // RFC 5280, section 4.1, has the order of the fields.
    let signed = fields(certificate)?.into_iter().next().unwrap_or_default();
    let validity = fields(&signed)?.into_iter().nth(4).unwrap_or_default();
    let (from, until) = yasna::parse_der(&validity, |reader| {
        reader.read_sequence(|times| Ok((seconds(times.next())?, seconds(times.next())?)))
    })?;
    Ok(u64::try_from(from * 1000 + (until - from) * 2000 / 3).unwrap_or(0))
}

fn fields(sequence: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|field| field.read_der()))
}

fn seconds(time: BERReader) -> ASN1Result<i64> {
    const SHORT: Tag = yasna::tags::TAG_UTCTIME;
    Ok(match time.lookahead_tag()? {
        SHORT => time.read_utctime()?.datetime().unix_timestamp(),
        _ => time.read_generalized_time()?.datetime().unix_timestamp(),
    })
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair, date_time_ymd};

    #[test]
    fn a_certificate_is_renewed_with_a_third_of_its_life_left() {
        // Dates from 2050 on are written in another form.
        for (from, until, due) in
            [((2031, 1, 1), (2031, 4, 1), "2031-03-02"), ((2049, 12, 28), (2050, 1, 3), "2050-01-01")]
        {
            let mut params = CertificateParams::default();
            [params.not_before, params.not_after] =
                [from, until].map(|(year, month, day)| date_time_ymd(year, month, day));
            let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
            let due: jiff::Timestamp = format!("{due}T00:00Z").parse().unwrap();
            assert_eq!(super::renewal_ms(certificate.der()).unwrap(), due.as_millisecond() as u64);
        }
        assert!(super::renewal_ms(b"\x30\x00").is_err());
    }
}
