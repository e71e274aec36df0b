pub fn page(_: &super::Report, _: bool) -> maud::Markup {
    maud::html! {}
}
